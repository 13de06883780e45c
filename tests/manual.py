"""Running the commands of the documentation as they are written."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from tests.support import BIN, ROOT, environment, free_port


def blocks(page, heading, language):
    """The code blocks from a heading up to the next of its level."""
    text = (ROOT / page).read_text().partition(f"{heading}\n")[2].partition("\n## ")[0]
    found = re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
    assert found, f"{page} has no {language} block under {heading}"
    return found


def shell(script, directory, port, **variables):
    """Run a script with port 8000 changed for another. Whatever it leaves running is ended."""
    variables |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "NO_PROXY": "127.0.0.1"}
    with (directory / "output.txt").open("w+") as output:
        process = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script.replace(":8000", f":{port}")],
            cwd=directory,
            env=environment(port=port) | variables,
            stdout=output,
            start_new_session=True,
        )
        try:
            status = process.wait(600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        text = output.read()
    assert status == 0, text
    return text


def follow(page, heading, directory, **variables):
    if not (directory / "examples").exists():
        (directory / "examples").symlink_to(ROOT / "examples")
    return shell("".join(blocks(page, heading, "sh")), directory, free_port(), **variables)
