"""Following the manual's commands, as its pages give them."""

import logging
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from host.cli import main

ROOT = Path(__file__).parents[1]
DRIFT_ALARM = 4


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def passage(name, start, end):
    text = page(name)
    return text[text.index(start) : text.index(end)]


def blocks(text, language):
    return [
        body for kind, body in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text) if re.fullmatch(language, kind)
    ]


def commands(text, language="sh"):
    return "".join(blocks(text, language)).replace("\\\n", "").splitlines()


def link_examples(folder):
    """Today's examples. They are links, since a process can import a part's module from only one place."""
    (folder / "examples").mkdir()
    for file in ROOT.glob("examples/*.*"):
        (folder / "examples" / file.name).symlink_to(file)


def follow(lines):
    """Run commands in the current folder and in this process, which has the kernels. Return what `testbed` printed."""
    printed, log = "", logging.getLogger("testbed")
    for line in lines:
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            with mock.patch.object(sys, "argv", arguments):
                runpy.run_path(arguments[0], run_name="__main__")
            continue
        assert program == "testbed", line
        level, handlers = log.level, log.handlers
        try:
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        finally:  # The command sets up this logger, which other tests need as it was.
            log.setLevel(level)
            log.handlers = handlers
        assert result.exit_code == (DRIFT_ALARM if "--snr-drop" in line else 0), f"{line}\n{result.output}"
        printed += result.stdout
    return printed
