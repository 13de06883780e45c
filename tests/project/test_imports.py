import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

# What each layer may import, besides itself.
ALLOWED = {"core": set(), "app": {"core"}, "training": {"core"}, "cli": {"core", "app", "training"}}


def layer(module):
    if module == "training.__main__" or f"{module}.".startswith("fraudscore.cli."):
        return "cli"
    return {"fraudscore": "core", "app": "app", "training": "training"}.get(module.split(".")[0])


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_layers_import_only_downwards():
    found = {name: set() for name in ALLOWED}
    for package in ("fraudscore", "app", "training"):
        for path in (ROOT / package).rglob("*.py"):
            own = layer(".".join(path.relative_to(ROOT).with_suffix("").parts))
            found[own] |= {layer(module) for module in imports(path)} - {own, None}
    assert found == ALLOWED


def modules():
    for package in ("fraudscore", "app", "training"):
        for path in (ROOT / package).rglob("*.py"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts), path


def test_no_modules_import_each_other_in_a_cycle():
    paths = dict(modules())
    graph = {
        name: {m if m in paths else m.rpartition(".")[0] for m in imports(path)} & set(paths)
        for name, path in paths.items()
    }
    assert graph["app.main"] >= {"app.application"}
    TopologicalSorter(graph).prepare()


def test_codecs_and_the_pipeline_know_nothing_of_http():
    for path in [*ROOT.glob("app/codecs/**/*.py"), ROOT / "app/runtime/pipeline.py"]:
        assert not [m for m in imports(path) if m.startswith(("starlette", "fastapi", "app.http"))]


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {re.match(r"[\w-]+", line)[0] for lines in lists for line in lines}
    imported = {module.split(".")[0] for _, path in modules() for module in imports(path)}
    owners = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"fraudscore", "app", "training"}:
        assert declared & {owner.lower().replace("_", "-") for owner in owners[name]}, name


def test_every_module_and_public_class_has_a_docstring():
    for name, path in modules():
        tree = ast.parse(path.read_text())
        classes = [n for n in tree.body if isinstance(n, ast.ClassDef) and n.name[0] != "_"]
        assert all(map(ast.get_docstring, [tree, *classes])), name


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def test_help_imports_no_library_but_click():
    assert python(
        "import sys; before = set(sys.modules)\n"
        "from fraudscore.cli.main import main; main(['train', '--help'])\n"
        "new = {m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names\n"
        "print(*sorted(new))"
    ).endswith("\napp click fraudscore training\n")


def test_a_program_that_runs_the_application_keeps_its_own_process_settings():
    before, after = python(
        "import asyncio, gc, os, sys\n"
        "def show():\n"
        "    print(gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(),\n"
        "          os.environ.get('OMP_NUM_THREADS'))\n"
        "async def run():\n"
        "    from app.main import app\n"
        "    async with app.router.lifespan_context(app):\n"
        "        show()\n"
        "show(); asyncio.run(run())"
    ).splitlines()
    assert before == after


def test_scoring_v1_to_v28_imports_nothing_of_histories_trials_or_the_log():
    loaded = python(
        "import sys\n"
        "from starlette.testclient import TestClient\n"
        "import fraudscore.cli.commands.serve, fraudscore.cli.worker\n"
        "from app.main import app\n"
        "with TestClient(app) as client:\n"
        "    payment = {f'V{i}': 0 for i in range(1, 29)}\n"
        "    client.post('/score', json=payment).raise_for_status()\n"
        "    client.post('/score/batch', json=[payment]).raise_for_status()\n"
        "print(*sys.modules)"
    ).split()
    assert "app.runtime.judge" in loaded
    unwanted = r"(app|fraudscore)\..*(history|trial|\blog\b|log_writer)|sqlalchemy|numba|polars"
    assert [name for name in loaded if re.match(unwanted, name)] == []
