"""The history of each card, merchant or other key, as running totals."""
