"""Scoring payments on their keys' history, inside the transaction that logs their decisions."""

import threading
import time
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from app.codecs.payments import Payments
from fraudscore.answers import decide
from fraudscore.arrays import Flags, Ints, Seen
from fraudscore.errors import RefusedError
from fraudscore.history.keeping import History, unloaded
from fraudscore.history.totals import SEEN
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.names import listing
from fraudscore.log.database import Database
from fraudscore.log.rows import Row, rows_of
from fraudscore.model import Model

LOADED_SECONDS = 1  # How long the keys are taken to be loaded, or not, before it is asked again.


class Lookup:
    """The history of one request's payments, for which the log's thread and a timeout race.

    Whichever settles a payment first decides whether it is scored with its history or without.
    The answer and the log both follow that, so the log always holds what the client was told.
    """

    def __init__(
        self, model: Model, slices: Sequence[Payments], thresholds: tuple[float, float]
    ) -> None:
        self.model, self.thresholds = model, thresholds
        self.values = np.concatenate([part[0] for part in slices])
        self.ids = [key for _, ids, _, _ in slices for key in ids]
        self.amounts = [amount for _, _, amounts, _ in slices for amount in amounts]
        self.sent = [texts for *_, sent in slices for texts in sent]
        self.order: Ints = np.argsort(self.values[:, model.inputs.time], kind="stable")
        shape = len(self.values), len(model.inputs.roles.keys), SEEN
        self.seen: Seen = np.full(shape, np.nan, np.float32)
        self.has_history: Flags = np.zeros(len(self.values), bool)
        self._is_open, self._lock = True, threading.Lock()

    def settle(self, rows: Ints, seen: Seen) -> None:
        with self._lock:
            if self._is_open:
                is_first = ~self.has_history[rows]
                self.seen[rows[is_first]], self.has_history[rows] = seen[is_first], True

    def close(self) -> None:
        """Whatever is not settled yet is scored without a history."""
        with self._lock:
            self._is_open = False


class Counter:
    """Counts payments in the history and decides on them. The log's threads call it."""

    def __init__(self, database: Database) -> None:
        self._history = History(database)
        self._loaded: tuple[Inputs | None, float, bool] = None, 0, False

    def decide(
        self, connection: sa.Connection, pieces: Sequence[tuple[Lookup, Sequence[Row]]]
    ) -> list[Row]:
        """The log's rows, from stubs that have each payment's `id`, `time` and `place`."""
        counted = []
        for model in dict.fromkeys(lookup.model for lookup, _ in pieces):
            own = [
                (look, stubs, np.array([s["place"] for s in stubs]))
                for look, stubs in pieces
                if look.model is model
            ]
            ids, times = (
                [stub[name] for _, stubs, _ in own for stub in stubs] for name in ("id", "time")
            )
            values = np.concatenate([lookup.values[places] for lookup, _, places in own])
            seen = self._history.count(connection, model.inputs, ids, values, times)
            is_loaded = self._is_loaded(connection, model.inputs)
            parts = np.split(seen, np.cumsum([len(places) for *_, places in own[:-1]], dtype=int))
            counted += [
                (*each, part if is_loaded else None) for each, part in zip(own, parts, strict=True)
            ]

        rows: list[Row] = []
        for lookup, stubs, places, found in counted:  # Every lock is held by now.
            if found is not None:
                lookup.settle(places, found)
            seen = lookup.seen[places]
            answers = decide(
                lookup.model, lookup.values[places], *lookup.thresholds, explain=False, seen=seen
            )
            answers.amounts, answers.sent = (
                [c[i] for i in places.tolist()] for c in (lookup.amounts, lookup.sent)
            )
            rows += rows_of(
                answers, [stub["id"] for stub in stubs], [stub["time"] for stub in stubs]
            )
        return rows

    def look(self, database: Database, lookup: Lookup) -> None:
        """For a dry run. The payments see each other, and nothing is kept."""
        ids = [str(lookup.ids[place]) for place in lookup.order.tolist()]
        inputs, values = lookup.model.inputs, lookup.values[lookup.order]
        with database.transaction() as connection:
            if self._is_loaded(connection, inputs):
                lookup.settle(
                    lookup.order, self._history.count(connection, inputs, ids, values, keep=False)
                )

    def _is_loaded(self, connection: sa.Connection, inputs: Inputs) -> bool:
        """A database can be replaced by an empty one, in which every card would look new."""
        checked, until, is_loaded = self._loaded
        if checked is not inputs or time.monotonic() > until:
            is_loaded = not unloaded(connection, inputs)
            self._loaded = inputs, time.monotonic() + LOADED_SECONDS, is_loaded
        return is_loaded


def check_loaded(database: Database, model: Model) -> None:
    with database.transaction() as connection:
        if missing := unloaded(connection, model.inputs):
            raise RefusedError(
                f"{model.version} reads the history of {listing(missing)}, which was never loaded; "
                f"run `fraudscore history load {model.version} PAST_PAYMENTS"
                " --models STORE --database URL`"
            )
