"""The decision log, on SQLite or PostgreSQL: decisions, their outcomes, and what follows."""
