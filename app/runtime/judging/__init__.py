"""Scoring and deciding. `judge` is all that V1..V28 needs; the rest adds histories and trials."""
