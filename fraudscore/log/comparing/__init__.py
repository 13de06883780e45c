"""Comparing two models on the same logged payments, in a preview or a trial."""
