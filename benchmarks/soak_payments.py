"""The service of the second soak: raw payments, a history, a decision log and trials."""

from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa
from msgspec import structs

from benchmarks.commands import FRAUDSCORE, run
from benchmarks.load import Figures, Load, encoded
from fraudscore import artifact
from fraudscore.history import totals
from fraudscore.inputs.dataset import of_frame
from fraudscore.inputs.description import Inputs
from fraudscore.log import schema
from fraudscore.log.database import Database
from fraudscore.store.promotion import Store
from tests.payments import INPUTS, ROLES, ROWS, history_model
from tests.support import ADMIN, Server, trained

PAST, NEW = ROWS.drop("is_fraud")[:-2000], ROWS.drop("is_fraud")[-2000:]


class PaymentsRig:
    """A service with two models that read histories. The second has one more key than the first."""

    def __init__(self, directory: Path) -> None:
        roles = structs.replace(ROLES, keys=(*ROLES.keys, ("card", "merchant")))
        wider = trained(of_frame(Inputs(INPUTS.columns, roles), ROWS), method="guided", knn="off")
        store, self._url = Store(directory / "models"), f"sqlite:///{directory}/log.db"
        first, second = (store.add(artifact.encode(m)).version for m in (history_model(), wider))
        PAST.write_csv(past := directory / "past.csv")
        load = ["history", "load", f"{store.location}/{second}", past, "--database", self._url]
        run(FRAUDSCORE, *load)

        # One payment in ten has an id, so it is a retry each time that the load comes round to it.
        payments = NEW.with_columns(pl.col("time").cast(pl.String)).to_dicts()
        self._ids = [payment["payment"] for payment in payments[::10]]
        self.bodies = encoded(
            [
                payment | {"payment": None} if i % 10 else payment
                for i, payment in enumerate(payments)
            ]
        )
        faults = {"time": "yesterday"}, {"time": "2190-01-01"}, {"amount": "much"}, {"card": {}}
        self.bad_bodies = encoded([payments[0] | fault for fault in faults])
        self._changes = cycle(
            [
                ("POST", f"/models/{second}/trial"),
                ("POST", f"/models/{second}/trial?share=0.3"),
                ("POST", f"/models/{second}/promote"),
                ("POST", f"/models/{first}/trial?share=0.5"),
                ("DELETE", "/models/trial"),
                ("POST", "/models/rollback"),
            ]
        )
        self._reads = cycle(
            [
                "/monitor",
                f"/models/{first}/preview?limit=5000",  # The log often lacks the extra key.
                "/console/queue?order=amount",
                f"/decisions?key=card:{payments[0]['card']}",
                f"/decisions/{self._ids[0]}",
            ]
        )
        self._random, self.swaps = np.random.default_rng(0), 0
        self.server = Server(directory, database=self._url, admin_token="admin-secret")

    def load(self, connections: int, seconds: int) -> Load:
        return Load(self.server.port, "/score", self.bodies, connections, seconds)

    def swap(self) -> None:
        """Read the log, make the next change of model, and report and correct some outcomes."""
        client = self.server.client
        # Just after a change, a preview may find no payment that the live model can read.
        client.get(next(self._reads), headers=ADMIN).raise_for_status()
        client.request(*next(self._changes), headers=ADMIN).raise_for_status()
        if error := self.server.model["load_error"]:
            raise RuntimeError(f"the service did not follow a change: {error}")
        self.swaps += 1
        chosen = self._random.choice(self._ids, 20, replace=False).tolist()
        outcomes = [{"id": key, "fraud": self._random.random() < 0.3} for key in chosen]
        client.post("/outcomes", json=outcomes, headers=ADMIN).raise_for_status()

    def findings(self, figures: Figures) -> dict[str, tuple[str, bool]]:
        """What the log shows once the service has stopped, and whether each finding is right."""
        d, p = schema.decisions.c, schema.payments.c
        with closing(Database(self._url)) as log, log.transaction() as connection:
            by_trial = sa.func.count().filter(d.version == d.trial_version)
            logged, tried = connection.execute(sa.select(sa.func.count(d.id), by_trial)).one()
            query = sa.select(schema.as_live_read("features"), p.outcome).where(schema.is_latest)
            features, outcomes = zip(*connection.execute(query), strict=True)
            kept = dict(connection.execute(sa.select(*schema.keys.c["code", "totals"])).all())
        served = np.frombuffer(b"".join(features)).reshape(len(features), -1)
        frauds = np.flatnonzero(np.equal(outcomes, schema.FRAUD))
        codes, replayed = _replay(np.concatenate([served, of_frame(INPUTS, PAST).values]), frauds)
        stored = np.array([np.frombuffer(kept[code]) for code in codes.tolist()])
        is_same = np.isclose(_at_one_time(stored), _at_one_time(replayed), rtol=1e-9, atol=1e-9)
        differing = np.count_nonzero(~is_same.all(axis=1))
        return {
            "Decisions logged, and those that a trial made": (
                f"{logged:,}, {tried:,}",
                logged >= figures.requests and tried > 0,
            ),
            "Keys that differ from a replay of the log": (
                f"{differing} of {len(codes)}, with {len(frauds)} frauds",
                differing == 0 and len(frauds) > 0,
            ),
        }


def _replay(values: np.ndarray, frauds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The code and the totals of each key that both models read."""
    codes, slots = np.unique(totals.key_codes(INPUTS, values), return_inverse=True)
    replayed = np.zeros((len(codes), totals.TOTALS))
    rows = np.concatenate([np.arange(len(values)), frauds])
    events = np.repeat([totals.PAY, totals.REPORT], [len(values), len(frauds)])
    columns = (values[:, j].copy() for j in (INPUTS.time, INPUTS.amount))
    seen = np.empty((*slots.shape, totals.SEEN), np.float32)
    totals.advance(replayed, slots, *columns, rows, events, seen)
    return codes, replayed


def _at_one_time(keys: np.ndarray) -> np.ndarray:
    """A retracted fraud leaves its time behind, so the frauds are faded to the last payment's."""
    keys = keys.copy()
    age = keys[:, totals.LAST] - keys[:, totals.LAST_FRAUD]
    keys[:, totals.FRAUDS : totals.LAST] *= np.exp2(-age[:, None] / totals.FRAUD_HALF_LIVES)
    return np.delete(keys, totals.LAST_FRAUD, axis=1)
