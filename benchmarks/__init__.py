"""fraudscore beside its peers. Run by `make bench`; the tables go into docs/."""
