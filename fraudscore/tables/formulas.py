"""The apostrophe that keeps a spreadsheet from running text in a CSV file as a formula.

Text that already starts with such an apostrophe gets a second one, so `unguarded` always gives
back what `guarded` was given.
"""

import polars as pl

_FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^ *[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)? *$"


def guarded(cell: pl.Expr) -> pl.Expr:
    return pl.when(_needs_guard(cell)).then(pl.lit("'") + cell).otherwise(cell).name.keep()


def unguarded(cell: pl.Expr) -> pl.Expr:
    rest = cell.str.strip_prefix("'")
    return pl.when(_needs_guard(rest)).then(rest).otherwise(cell)


def _needs_guard(cell: pl.Expr) -> pl.Expr:
    return cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
