"""After a promotion that needed no force, every request still works and means the same."""

import json

import pytest

import fraudscore
from fraudscore import artifact
from fraudscore.errors import RefusedError
from tests.support import ADMIN, LocalStore, made_up, same, table, trained, wait_for

DATA = made_up()
ROW = {"a": 1.0, "b": -2.0, "c": 3.0, "Amount": 4.5}


def reading(*names, **options):
    values = DATA.values[:, [list(ROW).index(name) for name in names]]
    return artifact.encode(trained(table(names, values, DATA.y), **options))


def own_score(data):
    model = artifact.decode(data)
    return model.log2_ratio([ROW[name] for name in model.features])


def infer(server, values):
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, len(values)], "data": values}
    return server.post("/v2/models/fraudscore/infer", json={"id": "t", "inputs": [tensor]})


@pytest.fixture
def store(tmp_path):
    store = LocalStore(tmp_path / "models")
    store.add(reading(*ROW))
    return store


def test_reordered_and_fewer_inputs_change_no_request(store, serve):
    options = {"admin_token": "admin-secret", "database": "sqlite:///log.db", "database_wait": 20}
    server = serve(**options)
    for data in (reading("Amount", "c", "a", "b"), reading("c", "a"), reading("c")):
        server.post("/models?promote=true", content=data, headers=ADMIN).raise_for_status()
        server.post("/models/threshold", json={"block": 50}, headers=ADMIN).raise_for_status()
        assert same(infer(server, [*ROW.values()]).json()["outputs"][0]["data"], own_score(data))
        assert same([server.post("/score", json=ROW).json()["log2_ratio"]], own_score(data))
        assert server.model["features"] == list(ROW)
    assert server.model["inputs"] == [{"name": "c", "kind": "number", "accepts_blanks": False}]
    logged = server.get("/decisions/t", headers=ADMIN).json()
    assert (logged["features"], logged["amount"]) == ({"c": 3}, 4.5)
    restarted = serve()
    assert same(infer(restarted, [*ROW.values()]).json()["outputs"][0]["data"], own_score(data))
    assert restarted.get("/v2/models/fraudscore").json()["inputs"][0]["shape"] == [-1, 4]


def test_the_library_reads_a_stores_arrays_in_the_order_that_it_keeps(store):
    store.promote(store.add(data := reading("c", "a")).version)
    assert same(fraudscore.load(store.directory).log2_ratio([*ROW.values()]), own_score(data))


def test_an_input_that_was_dropped_comes_back_only_by_force_and_in_its_old_place(store):
    store.promote(store.add(reading("a")).version)
    wider = store.add(reading("b", "a")).version
    with pytest.raises(RefusedError, match=r"needs features.*'b'"):
        store.promote(wider)
    assert store.promote(wider, force=True).features == list(ROW)


def test_a_rollback_restores_the_order_that_force_replaced(store):
    store.promote(store.add(reading("b", "a")).version)
    other = store.add(artifact.encode(trained(DATA))).version
    entry = store.promote(other, force=True)
    assert (entry.features, entry.columns_changed) == (list("abcd"), True)
    assert store.rollback().features == list(ROW)


def test_a_model_that_stands_in_for_a_damaged_one_reads_the_tensor_that_clients_send(store):
    first, event = store.pointer().live, store.promote(store.add(reading(*reversed(ROW))).version)
    assert not event.columns_changed
    # As release 0.1.0 left it, with the tensor in the new model's own order.
    history = [{"version": v, "action": "promote", "time": None} for v in (first, event.version)]
    old = {"format": 1, "live": event.version, "history": history, "features": [*reversed(ROW)]}
    store.pointer_path.write_text(json.dumps(old))
    store.path(event.version).unlink()
    assert (store.last_good().version, store.last_good().features) == (first, old["features"])
    with pytest.raises(RefusedError, match="blanks"):
        store.promote(first)


def test_a_strict_model_cannot_follow_one_that_fills_blanks(store):
    store.promote(store.add(reading("a", "b", fill_blanks=True)).version)
    strict = store.add(reading("b")).version
    for _ in range(2):  # The second time, only the pointer knows the live model's inputs.
        with pytest.raises(RefusedError, match="--missing median"):
            store.promote(strict)
        store.path(store.pointer().live).unlink(missing_ok=True)
    assert store.promote(store.add(reading("b", fill_blanks=True)).version).live


def test_a_lone_file_cannot_change_the_columns_of_a_tensor(serve, tmp_path):
    (tmp_path / "model").write_bytes(first := reading("a", "b"))
    server = serve("--models", "model")
    (tmp_path / "model").write_bytes(reading("b", "a"))
    wait_for(lambda: "only a store" in (server.model["load_error"] or ""))
    assert same(infer(server, [1.0, -2.0]).json()["outputs"][0]["data"], own_score(first))
