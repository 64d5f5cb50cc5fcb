"""The tutorials' commands, as their pages give them. That on data needs training: see host/test_training.py."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from host.cli import main

ROOT = Path(__file__).parents[1]
SMALL_BENCH = """
radio = "sim"
npu = "native"
samples = 600
twin_samples = 250
promise = { each_class = false, margin_db = 0, phantoms = false }
"""


def blocks(text, language):
    return [
        body for kind, body in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text) if re.fullmatch(language, kind)
    ]


def commands(text, language="sh"):
    return "".join(blocks(text, language)).replace("\\\n", "").splitlines()


def passage(page, start, end):
    text = (ROOT / f"docs/{page}.md").read_text()
    return text[text.index(start) : text.index(end)]


def follow(text):
    """Run a passage's commands, and return what they printed. `testbed` runs here, to load its kernels once."""
    printed = ""
    for line in commands(text):
        program, *arguments = shlex.split(line, comments=True)
        if program == "testbed":
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            printed += result.stdout
        else:
            subprocess.run([{"python": sys.executable}.get(program, program), *arguments], check=True)
    return printed


def on_a_small_bench(text):
    """Only the first tutorial is worth the time of a whole calibration."""
    Path("small.toml").write_text(SMALL_BENCH)
    return text.replace("testbed calibrate ", "testbed calibrate --config small.toml ")


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    """An editable installation keeps the examples of the day it was made, so today's are copied."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # The command sets up this logger, which other tests need as it was.
    log = logging.getLogger("testbed")
    level, handlers = log.level, log.handlers
    yield
    log.setLevel(level)
    log.handlers = handlers


def test_the_first_tutorial_ends_in_a_running_link():
    printed = follow(passage("first-calibration", "The manual uses some example", "## Where to go next"))
    assert printed.count("  certified\n") == 5 and printed.count("within the limit") == 3
    assert Path("runs/first/report.html").exists() and Path("figures/packet.pdf").exists()
    answers = re.findall(r" s  sensor 0  (.*)", printed)
    assert len(answers) == 10 and sum(str(digit) in own for digit, own in enumerate(answers)) >= 7


def test_the_tutorial_on_parts_certifies_its_threshold():
    text = passage("parts", "## A first part", "## More ways")
    Path("enough_spikes.py").write_text(*blocks(text, "python"))
    printed = follow(on_a_small_bench(text))
    assert re.search(r"spikes +\d +the receiver switches off", printed) and "within the limit" in printed


def test_the_tutorial_on_importing_certifies_its_network():
    printed = follow(on_a_small_bench(passage("importing", "## A first import", "## Import a NIR file")))
    assert "10 neurons cross the air" in printed and "The true class is in the answer" in printed


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    """They are parsed and not run, since many need equipment, a download or long training."""
    pages = [page.read_text() for page in ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in commands(page, "sh|bash|") if line.startswith("testbed ")]
    assert len(lines) > 50
    for line in lines:
        _, name, *arguments = (word for word in shlex.split(line, comments=True) if word != "&")
        main.get_command(None, name).make_context(line, arguments)
