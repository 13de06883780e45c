import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.support import ENSEMBLE, FRAUD, GAUSSIAN, SAMPLE

SHIPPED = {GAUSSIAN.name, ENSEMBLE.name}


def output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_git_takes_only_the_shipped_artifacts(used_checkout, need):
    git = need(shutil.which("git"), "git")
    output(git, "init", cwd=used_checkout)
    listed = output(git, "ls-files", "--others", "--exclude-standard", "models", cwd=used_checkout)
    assert {Path(line).name for line in listed.splitlines()} == SHIPPED


def test_the_wheel_serves_and_trains_anywhere_and_shadows_nothing(
    used_checkout, tmp_path, serve, monkeypatch
):
    (used_checkout / ".gitignore").unlink()
    output(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, used_checkout)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {
            Path(n).name for n in archive.namelist() if n.endswith((".safetensors", ".json"))
        } == SHIPPED

    # A new environment, which borrows this one's libraries but not its editable install.
    python = tmp_path / "venv/bin/python"
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    output(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    command = python.with_name("fraudscore")

    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("whose = 'mine'")
    assert (
        output(python, "-c", "import app, fraudscore; print(app.whose)", cwd=tmp_path) == "mine\n"
    )
    server = serve(command=(command, "serve"), workers=2)
    assert server.post("/score", json=FRAUD).json()["label"] == 1
    assert server.get("/static/console.js").is_success
    assert str(site) in server.log
    assert "It is live" in output(python, "-m", "training", SAMPLE, cwd=tmp_path)

    # Even with the user's packages first on the path, the command runs its own.
    (tmp_path / "app/main.py").write_text("raise SystemExit('mine')")
    (tmp_path / "training").mkdir()
    (tmp_path / "training/__init__.py").write_text("raise SystemExit('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert serve(command=(command, "serve"), workers=2).post("/score", json=FRAUD).is_success
    assert "Added" in output(command, "train", SAMPLE, "--seed", "1", cwd=tmp_path)

    for name in ("polars", "joblib", "tqdm"):
        (site / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    refused = subprocess.run(
        [command, "train", SAMPLE], cwd=tmp_path, capture_output=True, text=True
    )
    assert (refused.returncode, "fraudscore[train]" in refused.stderr) == (1, True)
    assert "live" in output(command, "models", "list", cwd=tmp_path)
