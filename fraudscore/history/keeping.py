"""Keeping the history in the decision log's database.

Each key has one row of totals. Each payment's row has a record for each key that has counted it,
which is what lets a retry count once and an outcome find its keys. The database only stores these
bytes: all the arithmetic is `totals.advance`.

A key also holds the time of its latest decision, and each record that of the one before. One key's
decisions are found along that chain, with no index to keep up.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.history.totals import (
    LAST,
    PAY,
    REPORT,
    RETRACT,
    SEEN,
    TOTALS,
    advance,
    key_codes,
    key_name,
    name_codes,
)
from fraudscore.inputs.description import Inputs
from fraudscore.log.database import Database
from fraudscore.log.rows import blobs
from fraudscore.log.schema import FRAUD, keys, loaded_keys, payments

RECORD = np.dtype(
    [("name", "<i8"), ("code", "<i8"), ("previous", "<i8"), ("time", "<f8"), ("seen", "<f4", SEEN)]
)
UNDECIDED = -1  # The `previous` of a payment that was loaded, and so is in no chain.
_NEW = bytes(8 * TOTALS)


class History:
    """Reads and changes the history, inside the caller's transaction.

    Whoever changes it must already hold the payments' rows. It then locks the keys, by code.
    """

    def __init__(self, database: Database) -> None:
        self._database, c = database, payments.c
        self._payments = database.finder(c.id, c.outcome, c.counted)
        self._keys = database.finder(keys.c.code, keys.c.totals, keys.c.latest)
        self._keep_keys = database.upsert(keys, keys.c.keys())
        self._keep_records = database.upsert(payments, ["id", "counted", "counted_at"])

    def count(
        self,
        connection: sa.Connection,
        inputs: Inputs,
        ids: Sequence[str],
        values: Floats,
        decided: Sequence[int] | None = None,
        *,
        keep: bool = True,
    ) -> Seen:
        """Count payments in the order given, and return what each one saw.

        `decided` has the times of their decisions, and is None for payments that are being loaded.
        A key that has already counted an id is left alone, and gives what that id first saw.
        """
        place = {key: i for i, key in enumerate(dict.fromkeys(ids))}
        copies = np.fromiter(map(place.__getitem__, ids), np.intp, len(ids))
        firsts = np.unique(copies, return_index=True)[1]
        values = values[firsts]
        records = np.zeros((len(place), len(inputs.roles.keys)), RECORD)
        records["name"], records["code"] = name_codes(inputs), key_codes(inputs, values)
        records["time"], records["previous"] = values[:, inputs.time, None], UNDECIDED

        is_new, frauds, others = np.ones(records.shape, bool), [], dict[str, bytes]()
        column = {name: k for k, name in enumerate(name_codes(inputs).tolist())}
        for key, outcome, counted in self._payments(connection, [*place]):
            frauds += [place[key]] * (outcome == FRAUD)
            for record in np.frombuffer(counted or b"", RECORD):
                if (k := column.get(record["name"])) is None:  # Another model's key.
                    others[key] = others.get(key, b"") + record.tobytes()
                else:
                    records[place[key], k], is_new[place[key], k] = record, False

        is_changed = is_new if decided is None else records["previous"] == UNDECIDED
        codes, slots, totals, latest = self._read(connection, records["code"] * is_changed, keep)
        # A fraud that was reported before its payment came counts as soon as the payment has.
        rows = np.sort(np.append(np.arange(len(place)), frauds).astype(np.int64))
        events = np.where(np.diff(rows, prepend=-1) == 0, REPORT, PAY)
        seen = np.empty((*records.shape, SEEN), np.float32)
        columns = (values[:, j].copy() for j in (inputs.time, inputs.amount))
        advance(totals, np.where(is_new, slots, -1), *columns, rows, events, seen)
        records["seen"][is_new] = seen[is_new]

        if keep and len(changed := np.flatnonzero(is_changed.any(axis=1))):
            if decided is not None:
                records["previous"][is_changed] = _link(
                    slots, is_changed, np.take(decided, firsts), latest
                )
            self._write(connection, codes, totals, latest)
            kept, packed = np.array([*place], object)[changed].tolist(), blobs(records[changed])
            if others:
                packed = [
                    blob + others.get(key, b"") for key, blob in zip(kept, packed, strict=True)
                ]
            seconds = values[changed, inputs.time].astype(np.int64).tolist()
            self._keep_records(connection, kept, packed, seconds)
        return np.asarray(records["seen"][copies])

    def report(self, connection: sa.Connection, changes: Sequence[tuple[bytes, bool]]) -> None:
        """Add or take back a fraud, for each payment's `counted` and whether it is one now."""
        records = np.frombuffer(b"".join(counted for counted, _ in changes), RECORD)
        sizes = [len(counted) // RECORD.itemsize for counted, _ in changes]
        events = np.repeat([REPORT if fraud else RETRACT for _, fraud in changes], sizes)
        codes, slots, totals, latest = self._read(connection, records["code"][:, None], True)
        rows, unused = np.arange(len(records)), np.empty((len(records), 1, SEEN), np.float32)
        advance(totals, slots, records["time"].copy(), np.zeros(len(rows)), rows, events, unused)
        self._write(connection, codes, totals, latest)

    def _read(
        self, connection: sa.Connection, wanted: Ints, lock: bool
    ) -> tuple[list[int], Ints, Floats, list[int]]:
        """The different codes, the place of each wanted one among them, and their rows."""
        distinct = np.unique(wanted[wanted != 0])
        codes: list[int] = distinct.tolist()
        if lock:
            self._database.lock(connection, keys, codes)
        found = {row[0]: row for row in self._keys(connection, codes)}
        rows: list[Any] = [found.get(code, (code, None, None)) for code in codes]
        totals = np.frombuffer(bytearray().join([row[1] or _NEW for row in rows]), "<f8")
        slots = np.where(wanted == 0, -1, distinct.searchsorted(wanted))
        return codes, slots, totals.reshape(-1, TOTALS), [row[2] or 0 for row in rows]

    def _write(
        self, connection: sa.Connection, codes: list[int], totals: Floats, latest: list[int]
    ) -> None:
        if codes:
            paid = totals[:, LAST].astype(np.int64).tolist()
            self._keep_keys(connection, codes, blobs(totals), latest, paid)


def unloaded(connection: sa.Connection, inputs: Inputs) -> list[str]:
    """The model's keys that `fraudscore history load` has never filled."""
    loaded = set(connection.scalars(sa.select(loaded_keys.c.name)))
    return ["+".join(key) for key in inputs.roles.keys if key_name(key) not in loaded]


def mark_loaded(database: Database, inputs: Inputs) -> None:
    names = sorted(map(key_name, inputs.roles.keys))
    with database.writing() as connection:
        database.upsert(loaded_keys, ["name", "time"])(
            connection, names, [time.time_ns()] * len(names)
        )


def _link(slots: Ints, is_changed: Any, decided: Ints, latest: list[int]) -> list[int]:
    """Put each decision at the head of its key's chain, and give the one that was there."""
    previous = []
    for slot, moment in zip(
        slots[is_changed].tolist(), decided[is_changed.nonzero()[0]].tolist(), strict=True
    ):
        previous.append(latest[slot] if slot >= 0 else 0)
        if slot >= 0:
            latest[slot] = moment
    return previous
