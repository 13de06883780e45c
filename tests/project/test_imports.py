import ast
import subprocess
import sys

from tests.support import ROOT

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


def test_help_imports_no_third_party_library():
    code = (
        "import sys; before = set(sys.modules)\n"
        "from fraudscore.cli.main import build_parser; build_parser().format_help()\n"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'fraudscore'}\n"
