"""The records by which the log knows that a key has counted a payment.

A payment's row has one for each key. They let a retry count once, and an outcome find its keys.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fraudscore.arrays import Floats, Ints
from fraudscore.history.totals import SEEN, key_codes, name_codes
from fraudscore.inputs.description import Inputs
from fraudscore.log.rows import blobs
from fraudscore.log.schema import FRAUD

RECORD = np.dtype(
    [("name", "<i8"), ("code", "<i8"), ("previous", "<i8"), ("time", "<f8"), ("seen", "<f4", SEEN)]
)
UNDECIDED = -1  # The `previous` of a payment that was loaded, and so is in no chain.

Finder = Callable[[list[str]], Sequence[tuple[str, int, bytes | None]]]  # To id, outcome, records.


class Records:
    """The records of some payments: those that the log has, and new ones for the rest.

    A payment is a retry if its id is known and its keys are the same. If they differ, the id has
    been used again, and the payment is counted under a name made from its id, time and amount,
    and if need be its keys.
    """

    def __init__(self, inputs: Inputs, ids: Sequence[str], values: Floats, find: Finder) -> None:
        names, codes = name_codes(inputs).tolist(), key_codes(inputs, values)
        found = {row[0]: row for row in find(list(ids))}
        self.names = list(ids)  # The name under which each payment is counted.
        for marks in (values[:, [inputs.time or 0, inputs.amount or 0]], codes):
            if not (again := _reused(self.names, names, codes, found)):
                break
            for i in again:
                self.names[i] += f"@{marks[i].tolist()}"
            found |= {row[0]: row for row in find([self.names[i] for i in again])}

        place = {name: i for i, name in enumerate(dict.fromkeys(self.names))}
        self.distinct = list(place)
        self.copies: Ints = np.fromiter(map(place.__getitem__, self.names), np.intp, len(ids))
        self.firsts: Ints = np.unique(self.copies, return_index=True)[1]
        self.is_reused = np.array([self.names[i] != ids[i] for i in self.firsts.tolist()], bool)
        self.table = table = np.zeros((len(place), len(names)), RECORD)
        table["name"], table["code"], table["previous"] = names, codes[self.firsts], UNDECIDED
        table["time"] = values[self.firsts, inputs.time, None]

        self.is_new = np.ones(table.shape, bool)
        self.frauds = [
            place[n] for n, outcome, _ in found.values() if outcome == FRAUD and n in place
        ]
        self._others: dict[str, bytes] = {}  # The records of other models' keys.
        for name, _, counted in found.values():
            for record in unpacked(counted) if name in place else ():
                if record["name"] in names:
                    at = place[name], names.index(record["name"])
                    table[at], self.is_new[at] = record, False
                else:
                    self._others[name] = self._others.get(name, b"") + record.tobytes()

    def packed(self, rows: Ints) -> tuple[list[str], list[bytes], list[int]]:
        """The columns `id`, `counted` and `counted_at` of these payments."""
        names, packed = [self.distinct[row] for row in rows.tolist()], blobs(self.table[rows])
        if self._others:
            packed = [own + self._others.get(n, b"") for n, own in zip(names, packed, strict=True)]
        return names, packed, self.table["time"][rows].min(axis=1).astype(np.int64).tolist()


def unpacked(counted: bytes | None) -> Any:
    return np.frombuffer(counted or b"", RECORD)


def _reused(ids: Sequence[str], names: list[int], codes: Ints, found: dict[str, Any]) -> list[int]:
    """The payments whose id belongs to one with other keys."""
    if not any(row[2] for row in found.values()) and len(set(ids)) == len(ids):
        return []
    owners = {
        key: dict(unpacked(row[2])[["name", "code"]].tolist())
        for key, row in found.items()
        if row[2]
    }
    reused = []
    for i, (key, own) in enumerate(zip(ids, codes.tolist(), strict=True)):
        owner = owners.setdefault(key, dict(zip(names, own, strict=True)))
        if any(
            code and owner.get(name, 0) not in (0, code)
            for name, code in zip(names, own, strict=True)
        ):
            reused.append(i)
    return reused
