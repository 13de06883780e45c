"""Fitting tree ensembles, with or without the nearest-neighbour noise filter."""
