"""Choosing the columns of a table that a model will read, and the kind of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from fraudscore.errors import FraudscoreError
from fraudscore.inputs import dataset
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.description import (
    MAX_INPUTS,
    MAX_KEYS,
    NUMERIC,
    Input,
    Inputs,
    Kind,
    Roles,
)
from fraudscore.inputs.names import CARD_FEATURES, RESERVED, fold, has, listing, positions
from fraudscore.tables.reader import Table, column_kinds, require
from training.data import suspects

_KINDS: dict[str, Kind] = {"number": "number", "boolean": "boolean", "text": "category"}


@dataclass(frozen=True)
class Choice:
    """What the user said of the columns."""

    roles: Roles
    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categories: Sequence[str] = ()
    time: str | None = None
    fill_blanks: bool = False
    allow_card_numbers: bool = False

    @property
    def takes_all(self) -> bool:
        return list(self.features or (["all"] if self.time else [])) == ["all"]


def read(
    tables: Sequence[Table], choice: Choice, note: Callable[[str], None], *, amounts: bool = False
) -> tuple[Dataset, list[str]]:
    """The rows to train on, and any cautions about validating them."""
    inputs = choose(tables, choice)
    if choice.takes_all and not all(has(t.schema, name) for t in tables for name in inputs.names):
        # An export lacks the columns that the first table's model left out.
        inputs = _without_row_marks(
            dataset.read(tables[:1], dataset.Reader(inputs, tables[:1])), choice
        ).inputs
    note(f"Reading {tables[0].source}" + (f" and {len(tables) - 1} more" if tables[1:] else ""))
    data = dataset.read_labelled(tables, inputs, amounts=amounts)
    if choice.takes_all:
        data = _without_row_marks(data, choice)
        roles = data.inputs.roles
        used = set(map(fold, (*data.inputs.names, roles.label, roles.reported or "")))
        if unused := [name for name in tables[0].schema if fold(name) not in used]:
            note(f"Not taken as features: {listing(unused, 30)}")
    return data, [] if choice.time else suspects.ignored_order(tables[0].schema)


def choose(tables: Sequence[Table], choice: Choice) -> Inputs:
    table, roles = tables[0], choice.roles
    if len(roles.keys) > MAX_KEYS:
        raise FraudscoreError(f"--history takes up to {MAX_KEYS} keys")
    for option, names in (
        ("--time", [choice.time] if choice.time else []),
        ("--categories", choice.categories),
        ("--history", [part for key in roles.keys for part in key]),
    ):
        for name in names:
            require(table, [name], f" It is named by {option}.")
    if roles.reported and not any(has(each.schema, roles.reported) for each in tables):
        require(table, [roles.reported], " It is named by --reported.")
    if roles.keys:
        require(table, [roles.amount], " A history needs an amount: name its column with --amount.")
    keys = tuple(dict.fromkeys(tuple(require(table, key)) for key in roles.keys))
    parts = {fold(part): part for key in keys for part in key}

    names = _feature_names(table, choice, set(parts))
    codes = set(map(fold, choice.categories)) | set(parts)
    found = dict.fromkeys(names, "number")
    if choice.features or choice.time or codes:  # Otherwise they are V1..V28.
        require(table, names, " Name your own columns with --features A,B or --features all.")
        found.update(
            column_kinds([t for t in tables if all(has(t.schema, n) for n in names)], names)
        )
    kinds = {fold(name): _KINDS.get(kind) for name, kind in found.items()}
    kinds |= {key: "category" for key in kinds if key in codes}
    if not choice.takes_all and (odd := [name for name in names if not kinds[fold(name)]]):
        raise FraudscoreError(
            f"{listing(odd)} holds neither numbers nor text; for a time, use --time"
        )
    if roles.keys:
        kinds[fold(roles.amount)] = "number"

    fill = 0.0 if choice.fill_blanks else None  # Training puts each column's median in its place.
    columns = [
        Input(parts.get(fold(name), name), kind, fill if kind in NUMERIC else None)
        for name in names
        if (kind := kinds[fold(name)])
    ]
    columns += [Input(name, "key") for key, name in parts.items() if key not in kinds]
    columns = _without_personal(table, columns, choice, codes)
    columns += [Input(require(table, [choice.time])[0], "time")] if choice.time else []
    _check_names([column.name for column in columns], roles)
    return Inputs(tuple(columns), structs.replace(roles, keys=keys))


def _feature_names(table: Table, choice: Choice, keys: set[str]) -> list[str]:
    roles, columns = choice.roles, table.schema.names()
    if choice.takes_all:
        others = keys | {fold(n) for n in (roles.id, roles.label, roles.reported, choice.time) if n}
        wanted = [n for n in columns if fold(n) not in others and suspects.may_be_feature(n)]
    else:
        wanted = [n for n in choice.features or CARD_FEATURES if fold(n) != fold(choice.time or "")]
    if unknown := [n for n in choice.exclude if fold(n) not in set(map(fold, [*columns, *wanted]))]:
        raise FraudscoreError(f"--exclude names {listing(unknown)}, which {table.source} lacks")
    wanted = [name for name in wanted if fold(name) not in set(map(fold, choice.exclude))]
    for name in [*choice.categories, *([roles.amount] if keys else [])]:
        if not has(wanted, name):
            wanted += require(table, [name])
    return wanted


def _without_personal(
    table: Table, columns: list[Input], choice: Choice, named: set[str]
) -> list[Input]:
    """Refuse a named column of card numbers. With `all`, drop unnamed card numbers and dates."""
    is_default = not (choice.features or choice.time or named)
    if is_default or (chunk := next(table.chunks(), None)) is None:
        return columns
    kept = []
    for column in columns:
        is_asked_for = not choice.takes_all or fold(column.name) in named
        if not choice.allow_card_numbers and suspects.holds_card_numbers(chunk, column.name):
            if is_asked_for:
                raise FraudscoreError(
                    f"column {listing([column.name])} holds card numbers, which the decision log "
                    "would store; replace them with tokens. If they are tokens that look like card "
                    "numbers, give --allow-card-numbers"
                )
        elif is_asked_for or not suspects.holds_dates(chunk, column.name):
            kept.append(column)
    return kept


def _check_names(names: Sequence[str], roles: Roles) -> None:
    positions(names, names)  # Refuses a name given twice.
    taken = {*RESERVED, *(fold(name) for name in (roles.id, roles.label, roles.reported) if name)}
    if reserved := [name for name in names if fold(name) in taken]:
        raise FraudscoreError(f"{listing(reserved)} cannot be a feature: the name has another use")
    if not 0 < len(names) <= MAX_INPUTS:
        raise FraudscoreError(f"expected 1 to {MAX_INPUTS} features, found {len(names)}")


def _without_row_marks(data: Dataset, choice: Choice) -> Dataset:
    """Drop row numbers and text that is nearly unique: in a sorted file they give the label."""
    inputs = data.inputs
    named = {*map(fold, choice.categories), *(fold(n) for key in inputs.roles.keys for n in key)}
    named |= {fold(inputs.roles.amount)}
    tests = {"number": suspects.counts_rows, "category": suspects.is_nearly_unique}
    kept = [
        j
        for j, column in enumerate(inputs.columns)
        if fold(column.name) in named
        or not (column.kind in tests and tests[column.kind](data.values[:, j]))
    ]
    if len(kept) in (0, len(inputs.columns)):
        return data
    inputs = Inputs(tuple(inputs.columns[j] for j in kept), inputs.roles)
    return replace(data, inputs=inputs, values=data.values.take(kept, axis=1))
