"""What a model reads: the description of its inputs, and how their names are matched."""
