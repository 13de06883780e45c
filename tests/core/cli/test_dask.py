import subprocess

import pytest
from distributed import Client, LocalCluster

import fraudscore
from tests.support import BIN, ENSEMBLE, SAMPLE, as_frame, made_up


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def command(directory, *arguments):
    return subprocess.run(
        [BIN / "fraudscore", *arguments], cwd=directory, capture_output=True, text=True
    )


def tasks_done(cluster):
    return cluster.run(lambda dask_worker: dask_worker.state.executed_count)


def test_training_on_a_cluster_gives_the_local_version(cluster, tmp_path, lightgbm):
    rows = as_frame(made_up(600, 90))
    rows[:300].write_csv(tmp_path / "one.csv")
    rows[300:].write_csv(tmp_path / "two.csv")
    train = ["train", "one.csv", "two.csv", "--features", "all", "--ensemble", "--out"]
    before = tasks_done(cluster)
    command(tmp_path, *train, "local").check_returncode()
    spread = command(tmp_path, *train, "spread", "--scheduler", cluster.scheduler.address)
    assert spread.returncode == 0, spread.stderr
    assert "Warning" not in spread.stderr
    assert (
        fraudscore.load(tmp_path / "spread").version == fraudscore.load(tmp_path / "local").version
    )
    assert all(done > before[worker] + 10 for worker, done in tasks_done(cluster).items())


def test_scoring_on_a_cluster_gives_the_local_file_and_the_local_error(cluster, tmp_path):
    score, where = ["score", ENSEMBLE, SAMPLE, SAMPLE], ["--scheduler", cluster.scheduler.address]
    before = sum(tasks_done(cluster).values())
    spread = command(tmp_path, *score, *where)
    assert spread.stdout == command(tmp_path, *score).stdout != ""
    assert sum(tasks_done(cluster).values()) >= before + 2

    (tmp_path / "bad.csv").write_text(SAMPLE.read_text() + "1,2\n")
    failed = command(tmp_path, *score, "bad.csv", "--out", "out.csv", *where)
    assert "line 5002: a short row" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]
