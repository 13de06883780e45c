"""The routes, one module for each group. A route parses, calls and answers."""
