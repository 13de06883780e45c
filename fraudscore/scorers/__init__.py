"""The scorers, which turn features into log2 ratios: the Gaussian, and trees."""
