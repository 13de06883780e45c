"""The `fraudscore` command. A command's module is imported only when it is run."""
