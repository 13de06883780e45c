import os
import subprocess

from tests.support import BIN


def test_the_shell_completes_commands_and_options():
    def complete(line):
        words = {"COMP_WORDS": f"fraudscore {line}", "COMP_CWORD": str(len(line.split()))}
        variables = os.environ | words | {"_FRAUDSCORE_COMPLETE": "bash_complete"}
        return subprocess.check_output([BIN / "fraudscore"], env=variables, text=True).split()

    assert complete("models ro") == ["plain,rollback"]
    assert complete("train --method ru") == ["plain,rusboost"]


def test_a_bad_value_says_what_was_expected(run):
    assert "a share between 0 and 1" in run("train", "x", "--block-fpr", 5, status=2).err
    assert "not both" in run("models", "--url", "x", "list", "--models", "y", status=2).err
