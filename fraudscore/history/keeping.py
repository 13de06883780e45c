"""Keeping the history in the decision log's database.

Each key has one row of totals. The database only stores their bytes: all the arithmetic is
`totals.advance`. A key also holds the time of its latest decision, and each payment's record that
of the one before, so one key's decisions are found along that chain, with no index to keep up.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fraudscore.arrays import Flags, Floats, Ints, Seen
from fraudscore.history.records import RECORD, UNDECIDED, Records, unpacked
from fraudscore.history.totals import LAST, PAY, REPORT, RETRACT, SEEN, TOTALS, advance, key_name
from fraudscore.inputs.description import Inputs
from fraudscore.log.database import Database
from fraudscore.log.rows import blobs
from fraudscore.log.schema import keys, loaded_keys, payments

_NEW = bytes(8 * TOTALS)


class _Keys(NamedTuple):
    slots: Ints  # For each code that was asked for, its place in the rest; -1 for a blank.
    codes: list[int]
    totals: Floats
    latest: list[int]
    created: list[int]


class History:
    """Reads and changes the history, inside the caller's transaction.

    Whoever changes it must already hold the payments' rows. It then locks the keys, by code.
    """

    def __init__(self, database: Database) -> None:
        self._database, c = database, payments.c
        self._payments = database.finder(c.id, c.outcome, c.counted)
        self._keys = database.finder(keys.c.code, keys.c.totals, keys.c.latest, keys.c.created)
        self._keep_keys = database.upsert(keys, keys.c.keys())
        self._keep_records = database.upsert(payments, ["id", "counted", "counted_at"])

    def count(
        self,
        connection: sa.Connection,
        inputs: Inputs,
        ids: Sequence[str],
        values: Floats,
        decided: Sequence[int] = (),
        *,
        keep: bool = True,
    ) -> Seen:
        """Count payments in the order given, and return what each one saw, or first saw.

        `decided` has the times of their decisions. Without `keep`, nothing is locked or stored.
        """
        records = Records(inputs, ids, values, partial(self._payments, connection))
        is_unlinked = (records.table["previous"] == UNDECIDED) & ~records.is_reused[:, None]
        is_changed = is_unlinked | records.is_new
        held = self._read(connection, records.table["code"] * is_changed, lock=keep)
        _pay(inputs, values, records, held)
        if keep:
            moments = np.take(decided, records.firsts)
            records.table["previous"][is_unlinked] = _link(held, is_unlinked, moments)
            self._write(connection, held, records, is_changed)
        return np.asarray(records.table["seen"][records.copies])

    def load(
        self, connection: sa.Connection, inputs: Inputs, ids: Sequence[str], values: Floats
    ) -> tuple[list[str], int]:
        """Count past payments. Gives the name that each is counted under, and how many were new."""
        records = Records(inputs, ids, values, partial(self._payments, connection))
        held = self._read(connection, records.table["code"] * records.is_new, lock=True)
        # A purge forgets which old payments were counted, so a key that outlived it takes none.
        c = loaded_keys.c
        at, before = connection.execute(
            sa.select(sa.func.max(c.purged_at), sa.func.max(c.purged_before))
        ).one()
        if at:
            outlived = np.append(np.less(held.created, at), False)[held.slots]
            is_forgotten = outlived & (records.table["time"] < before // 10**9)
            held.slots[is_forgotten], records.table["code"][is_forgotten] = -1, 0
        _pay(inputs, values, records, held)
        self._write(connection, held, records, records.is_new)
        return records.names, int((held.slots >= 0).any(axis=1).sum())

    def report(self, connection: sa.Connection, changes: Sequence[tuple[bytes, bool]]) -> None:
        """Add or take back a fraud, for each payment's `counted` and whether it is one now."""
        records = unpacked(b"".join(counted for counted, _ in changes))
        sizes = [len(counted) // RECORD.itemsize for counted, _ in changes]
        events = np.repeat([REPORT if fraud else RETRACT for _, fraud in changes], sizes)
        held = self._read(connection, records["code"][:, None], lock=True)
        rows, unused = np.arange(len(records)), np.empty((len(records), 1, SEEN), np.float32)
        advance(
            held.totals,
            held.slots,
            records["time"].copy(),
            np.zeros(len(rows)),
            rows,
            events,
            unused,
        )
        self._write_keys(connection, held)

    def _read(self, connection: sa.Connection, wanted: Ints, *, lock: bool) -> _Keys:
        distinct = np.unique(wanted[wanted != 0])
        codes: list[int] = distinct.tolist()
        if lock:
            self._database.lock(connection, keys, codes)
        found, now = {row[0]: row for row in self._keys(connection, codes)}, time.time_ns()
        rows: list[Any] = [found.get(code, (code, None, None, None)) for code in codes]
        totals = np.frombuffer(bytearray().join([row[1] or _NEW for row in rows]), "<f8")
        slots = np.where(wanted == 0, -1, distinct.searchsorted(wanted))
        latest, created = [row[2] or 0 for row in rows], [row[3] or now for row in rows]
        return _Keys(slots, codes, totals.reshape(-1, TOTALS), latest, created)

    def _write(
        self, connection: sa.Connection, held: _Keys, records: Records, is_changed: Flags
    ) -> None:
        if len(rows := np.flatnonzero(is_changed.any(axis=1))):
            self._write_keys(connection, held)
            self._keep_records(connection, *records.packed(rows))

    def _write_keys(self, connection: sa.Connection, held: _Keys) -> None:
        if held.codes:
            paid = held.totals[:, LAST].astype(np.int64).tolist()
            self._keep_keys(
                connection, held.codes, blobs(held.totals), held.latest, paid, held.created
            )


def unloaded(connection: sa.Connection, inputs: Inputs) -> list[str]:
    """The model's keys that `fraudscore history load` has never filled."""
    loaded = set(connection.scalars(sa.select(loaded_keys.c.name)))
    return ["+".join(key) for key in inputs.roles.keys if key_name(key) not in loaded]


def mark_loaded(database: Database, inputs: Inputs) -> None:
    names = sorted(set(map(key_name, inputs.roles.keys)))
    with database.writing() as connection:
        database.upsert(loaded_keys, ["name", "time"])(
            connection, names, [time.time_ns()] * len(names)
        )


def _pay(inputs: Inputs, values: Floats, records: Records, held: _Keys) -> None:
    """Add the payments to the keys that have not counted them, and note what each saw."""
    # A fraud that was reported before its payment came counts as soon as the payment has.
    rows = np.array(sorted([*range(len(records.distinct)), *records.frauds]), np.int64)
    events = np.full(len(rows), PAY)
    events[1:][rows[1:] == rows[:-1]] = REPORT
    seen = np.empty((*records.table.shape, SEEN), np.float32)
    columns = (values[records.firsts, j] for j in (inputs.time, inputs.amount))
    advance(held.totals, np.where(records.is_new, held.slots, -1), *columns, rows, events, seen)
    records.table["seen"][records.is_new] = seen[records.is_new]


def _link(held: _Keys, is_unlinked: Flags, decided: Ints) -> list[int]:
    """Put each decision at the head of its key's chain, and give the one that was there."""
    previous, moments = [], decided[is_unlinked.nonzero()[0]].tolist()
    for slot, moment in zip(held.slots[is_unlinked].tolist(), moments, strict=True):
        previous.append(held.latest[slot] if slot >= 0 else 0)
        if slot >= 0:
            held.latest[slot] = moment
    return previous
