"""Scoring payments on their keys' history, inside the transaction that logs their decisions."""

import asyncio
import threading
import time
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import sqlalchemy as sa
from msgspec import UNSET

from app.codecs.payments import SLICE, Payments
from app.runtime.judge import Judge
from fraudscore.answers import Answers, Id
from fraudscore.arrays import Flags, Ints, Seen
from fraudscore.errors import RefusedError
from fraudscore.history.keeping import History, unloaded
from fraudscore.history.totals import SEEN
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.names import listing
from fraudscore.log.database import Database
from fraudscore.log.rows import Row
from fraudscore.model import Model

LOADED_SECONDS = 1  # How long the keys are taken to be loaded, or not, before it is asked again.


class Lookup:
    """The history of one request's payments, for which the log's thread and a timeout race.

    Whichever settles a payment first decides whether it is scored with its history or without.
    The answer and the log both follow that, so the log always holds what the client was told.
    """

    def __init__(self, judge: Judge, slices: Sequence[Payments]) -> None:
        self.judge, self._sizes = judge, [len(part[0]) for part in slices]
        self._values = np.concatenate([part[0] for part in slices])
        n = len(self._values)  # A V2 request that is not logged may come without these two.
        self.ids: list[Id] = [key for _, ids, _, _ in slices for key in ids] or [UNSET] * n
        self._amounts = [amount for _, _, amounts, _ in slices for amount in amounts] or [None] * n
        self._sent = [texts for *_, sent in slices for texts in sent]
        self.counted = judge.to_count(self._values)
        self.order: Ints = np.argsort(self.counted[:, judge.counted.time], kind="stable")
        shape = n, len(judge.counted.roles.keys)
        self._seen: Seen = np.full((*shape, SEEN), np.nan, np.float32)
        self._known: Flags = np.zeros(shape, bool)
        self._is_open, self._lock = True, threading.Lock()
        self._logged: Answers | None = None  # Kept so that one slice is not scored twice.

    def settle(self, rows: Ints, seen: Seen, loaded: Flags) -> None:
        """`loaded` says which keys have a history. The live model needs all of its own."""
        if not loaded[: len(self.judge.model.inputs.roles.keys)].all():
            return
        with self._lock:
            if self._is_open:
                self._logged = None
                is_first = ~self._known[rows].any(axis=1)
                self._seen[rows[is_first]] = np.where(loaded[:, None], seen[is_first], np.nan)
                self._known[rows[is_first]] = loaded

    def to_log(self, stubs: Sequence[Row]) -> list[Row]:
        """The log's rows for these payments, once they are settled."""
        stubs = sorted(stubs, key=itemgetter("place"))
        places, ids, times = zip(*map(itemgetter("place", "id", "time"), stubs), strict=True)
        answers = self._answers(np.array(places))
        if self._sizes == [len(stubs)]:
            self._logged = answers
        return self.judge.rows(answers, ids, times)

    def _answers(self, rows: Ints) -> Answers:
        """The log's thread and the event loop may each ask, and get the same decisions."""
        places = rows.tolist()
        ids, amounts, sent = ([c[i] for i in places] for c in (self.ids, self._amounts, self._sent))
        payments = self._values[rows], ids, amounts, sent
        return self.judge.decide(payments, self._seen[rows], self._known[rows])

    def close(self) -> None:
        """Whatever is not settled yet is scored without a history."""
        with self._lock:
            self._is_open = False

    async def parts(self) -> list[Answers]:
        """The answers to each slice, once it is closed."""
        if self._logged:
            return [self._logged]
        parts, start = [], 0
        for size in self._sizes:
            if size >= SLICE:
                await asyncio.sleep(0)
            parts.append(self._answers(np.arange(start, start := start + size)))
        return parts


class Counter:
    """Counts payments in the history and decides on them. The log's threads call it."""

    def __init__(self, database: Database) -> None:
        self._history = History(database)
        self._checked: tuple[Inputs | None, float, Flags] = None, 0, np.zeros(0, bool)

    def decide(
        self, connection: sa.Connection, pieces: Sequence[tuple[Lookup, Sequence[Row]]]
    ) -> list[Row]:
        """The log's rows, from stubs that have each payment's `id`, `time` and `place`."""
        counted = []
        for inputs in {id(look.judge.counted): look.judge.counted for look, _ in pieces}.values():
            own = [
                (look, stubs, np.array([s["place"] for s in stubs]))
                for look, stubs in pieces
                if look.judge.counted is inputs
            ]
            ids, times = (
                [stub[name] for _, stubs, _ in own for stub in stubs] for name in ("id", "time")
            )
            values = np.concatenate([lookup.counted[places] for lookup, _, places in own])
            seen = self._history.count(connection, inputs, ids, values, times)
            loaded = self._loaded(connection, inputs)
            parts = np.split(seen, np.cumsum([len(places) for *_, places in own[:-1]], dtype=int))
            counted += [(*each, part, loaded) for each, part in zip(own, parts, strict=True)]

        rows: list[Row] = []
        for lookup, stubs, places, found, loaded in counted:  # Every lock is held by now.
            lookup.settle(places, found, loaded)
            rows += lookup.to_log(stubs)
        return rows

    def look(self, database: Database, lookup: Lookup) -> None:
        """For a dry run. The payments see each other, and nothing is kept."""
        ids = [str(lookup.ids[place]) for place in lookup.order.tolist()]
        inputs, values = lookup.judge.counted, lookup.counted[lookup.order]
        with database.transaction() as connection:
            seen = self._history.count(connection, inputs, ids, values, keep=False)
            lookup.settle(lookup.order, seen, self._loaded(connection, inputs))

    def _loaded(self, connection: sa.Connection, inputs: Inputs) -> Flags:
        """Which keys are loaded. It asks again each second, in case the database was replaced."""
        checked, until, loaded = self._checked
        if checked is not inputs or time.monotonic() > until:
            missing = unloaded(connection, inputs)
            loaded = np.array(["+".join(key) not in missing for key in inputs.roles.keys])
            self._checked = inputs, time.monotonic() + LOADED_SECONDS, loaded
        return loaded


def check_loaded(database: Database, model: Model) -> None:
    with database.transaction() as connection:
        if missing := unloaded(connection, model.inputs):
            raise RefusedError(
                f"{model.version} reads the history of {listing(missing)}, which was never loaded; "
                f"run `fraudscore history load {model.version} PAST_PAYMENTS"
                " --models STORE --database URL`"
            )
