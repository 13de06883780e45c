"""Which decision counts for a payment, and finding each payment exactly once."""

import time
from contextlib import closing

import pytest

from fraudscore.log import purging, schema
from fraudscore.log.database import Database
from tests.support import ADMIN, FRAUD, LEGITIMATE

DAY = 86_400 * 10**9


@pytest.fixture
def service(serve, database):
    return serve(database=database, database_wait=20, admin_token="admin-secret")


def get(service, path):
    return service.get(path, headers=ADMIN).raise_for_status().json()


def move(database, to):
    with closing(Database(database)) as log, log.writing() as connection:
        for table in (schema.decisions, schema.payments):
            connection.execute(table.update().values(time=to))


def test_a_dry_run_is_neither_logged_nor_counted_on_any_route(service):
    values = [value for name, value in FRAUD.items() if name.startswith("V")]
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 28], "data": values}
    bodies = {"/score": FRAUD, "/score/batch": [FRAUD]}
    for path, body in (bodies | {"/v2/models/fraudscore/infer": {"inputs": [tensor]}}).items():
        answer = service.post(f"{path}?dry_run=true", json=body).raise_for_status().text
        assert '"logged":true' not in answer
    assert get(service, "/monitor")["volume"] == service.metric("decisions_total") == 0


@pytest.mark.parametrize("days", [-1, 1])
@pytest.mark.parametrize("queries", [("", "?threshold=9999"), ("?threshold=9999", "")])
def test_a_block_counts_whatever_came_before_or_after(service, database, run, queries, days):
    service.post(f"/score{queries[0]}", json=FRAUD | {"id": "a"})
    move(database, time.time_ns() + days * DAY)  # As if another server's clock had timed it.
    service.post(f"/score{queries[1]}", json=FRAUD | {"id": "a"})
    with closing(Database(database)) as log:
        purging.purge(log, time.time_ns() - DAY // 2)
    assert get(service, "/monitor")["decisions"] == {"allow": 0, "review": 0, "block": 1}
    assert [row["id"] for row in get(service, "/decisions?decision=block&outcome=unknown")] == ["a"]
    assert get(service, "/decisions/a")["decision"] == "block"
    assert "1 blocked" in run("export", "--database", database, "--settled", 0, status=1).err


def test_pages_give_every_payment_once_even_with_equal_times_ahead_of_the_clock(service, database):
    keys = ["a", "B", "é", "a:b&c", "_", *map(str, range(15))]
    service.post("/score/batch", json=[LEGITIMATE | {"id": key} for key in keys])
    move(database, time.time_ns() + DAY)
    found, link = [], {"url": "/decisions?limit=3"}
    while link:
        page = service.get(link["url"], headers=ADMIN).raise_for_status()
        found += [row["id"] for row in page.json()]
        link = page.links.get("next")
    assert found == sorted(keys, reverse=True)
    assert get(service, "/monitor")["volume"] == len(keys)
    assert service.get("/decisions?cursor=x", headers=ADMIN).status_code == 422
