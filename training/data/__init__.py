"""Labelled rows: choosing their columns, reading them, and splitting them into folds."""
