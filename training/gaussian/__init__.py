"""Fitting the Gaussian likelihood-ratio model."""
