"""A preview: recent logged payments, scored again by the live model and by a candidate."""

import heapq
from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np

from fraudscore.answers import BLOCK, DECISIONS
from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.errors import RefusedError
from fraudscore.inputs.conversion import Conversion, key_places, lacking, missing_keys
from fraudscore.inputs.description import Input, Inputs
from fraudscore.inputs.names import fold, listing
from fraudscore.log.comparing.recent import Group, groups
from fraudscore.log.comparing.records import Change, ChangedPayment, Preview, Side, Tally
from fraudscore.log.database import Database
from fraudscore.log.schema import FRAUD, UNKNOWN, iso
from fraudscore.log.versions import inputs_of
from fraudscore.model import changed_thresholds
from fraudscore.trials.contender import UNSCORED, Contender

LISTED = 10  # Changed payments that are named.
MAX_AMOUNT = 1e15  # One absurd amount must not make a sum infinite.


def with_thresholds(candidate: Contender, block: float | None, review: float | None) -> Contender:
    """The candidate with new thresholds. As in `models threshold`, one that is None stays."""
    if block is None and review is None:
        return candidate
    block, review = changed_thresholds(
        candidate.threshold, candidate.review_threshold, block, review
    )
    return replace(candidate, threshold=block, review_threshold=review)


def preview(database: Database, live: Contender, candidate: Contender, limit: int) -> Preview:
    """Compare the two models. Each payment is scored on the history that it saw when decided."""
    table, left_out = _Table(), Counter[str]()
    with database.transaction() as connection:
        logged: dict[str, Inputs] = {}
        for group in groups(connection, limit):
            if group.version not in logged:
                logged |= inputs_of(connection, [group.version])
            try:
                after, before = (
                    side.judge(*_arrays(group, logged[group.version], side))[1]
                    for side in (candidate, live)
                )
            except RefusedError as error:
                left_out[str(error)] += len(group.ids)
                continue
            for side, unscored in (
                (live, before == UNSCORED),
                (candidate, (after == UNSCORED) & (before != UNSCORED)),
            ):
                reason = f"{side.model.version} cannot score a blank or a huge value in them"
                left_out[reason] += int(unscored.sum())
            table.add(group, before, after)

    notes = [f"Left out {n:,} of the payments: {why}." for why, n in left_out.items() if n]
    cells = table.cells
    if notes and not cells.any():
        raise RefusedError(" ".join(["No logged payment can be compared.", *notes]))
    changes = [
        Change(*_tallied(cells[old, new]), DECISIONS[old], DECISIONS[new])
        for old, new in permutations(range(len(DECISIONS)), 2)
        if cells[old, new].any()
    ]
    return Preview(
        payments=_tally(cells).payments,
        left_out=left_out.total(),
        since=iso(min(table.times)) if table.times else None,
        until=iso(max(table.times)) if table.times else None,
        live=_side(live, cells),
        candidate=_side(candidate, cells.swapaxes(0, 1)),
        changed=_tally(cells[~np.eye(len(DECISIONS), dtype=bool)]),
        changes=changes,
        gained=_tally(cells[:BLOCK, BLOCK]),
        lost=_tally(cells[BLOCK, :BLOCK]),
        largest=table.largest,
        notes=notes,
    )


class _Table:
    """A tally for each pair of the live model's decision and the candidate's."""

    def __init__(self) -> None:
        self.cells = np.zeros((len(DECISIONS), len(DECISIONS), len(Tally.__struct_fields__)))
        self.largest: list[ChangedPayment] = []
        self.times: list[int] = []

    def add(self, group: Group, before: Ints, after: Ints) -> None:
        rows = np.flatnonzero((before != UNSCORED) & (after != UNSCORED))
        money = np.nan_to_num(group.amounts).clip(-MAX_AMOUNT, MAX_AMOUNT)
        frauds = group.outcomes == FRAUD
        tallies = np.column_stack([np.ones(len(money)), money, frauds, money * frauds])
        np.add.at(self.cells, (before[rows], after[rows]), tallies[rows])
        self.times += [group.first, group.last]

        changed = rows[before[rows] != after[rows]]
        self.largest += [
            ChangedPayment(
                group.ids[i],
                None if np.isnan(group.amounts[i]) else float(group.amounts[i]),
                None if group.outcomes[i] == UNKNOWN else bool(frauds[i]),
                DECISIONS[before[i]],
                DECISIONS[after[i]],
            )
            for i in changed[np.argsort(-money[changed])[:LISTED]].tolist()
        ]
        self.largest = heapq.nlargest(LISTED, self.largest, key=lambda each: each.amount or 0)


def _arrays(group: Group, logged: Inputs, side: Contender) -> tuple[Floats, Seen | None]:
    """The group's values and history as a model reads them. RefusedError says what is lacking."""
    values, wanted, amount = group.values, side.model.inputs, logged.roles.amount
    if fold(amount) in map(fold, wanted.lacking_in(logged.names)):
        # The log keeps the amount even where the model that decided did not read it.
        values = np.column_stack([values, group.amounts])
        logged = Inputs((*logged.columns, Input(amount, "number")), logged.roles)
    places = key_places(logged, wanted)
    keys = list(map("+".join, missing_keys(logged, wanted)))
    if lack := lacking(logged, wanted) or (keys and f"the history of {listing(keys)}"):
        raise RefusedError(f"{side.model.version} needs {lack}, which the log lacks for them")
    values = Conversion(logged, wanted).values(values)
    if group.seen is None or not places:
        return values, None
    return values, group.seen.reshape(len(values), len(logged.roles.keys), -1)[:, np.array(places)]


def _tallied(cells: Floats) -> tuple[int, float, int, float]:
    payments, amount, frauds, fraud_amount = cells.reshape(-1, 4).sum(axis=0).tolist()
    return int(payments), round(amount, 6), int(frauds), round(fraud_amount, 6)


def _tally(cells: Floats) -> Tally:
    return Tally(*_tallied(cells))


def _side(side: Contender, cells: Floats) -> Side:
    made, total = dict(zip(DECISIONS, map(_tally, cells), strict=True)), _tally(cells).payments
    rates = {name: tally.payments / total if total else None for name, tally in made.items()}
    return Side(side.model.version, side.threshold, side.review_threshold, made, rates)
