"""The manual's commands and bench files. The tutorial on data needs torch: see host/test_training.py."""

import re
import shlex
from pathlib import Path

import pytest

from host.bench_file import load_config
from host.cli import main
from tests.manual import ROOT, blocks, commands, follow, link_examples, page, passage

PAGES = sorted(file.stem for file in ROOT.glob("docs/*.md"))
SHELL = "sh|bash|"
SMALL_BENCH = """
npu = "native"
samples = 300
twin_samples = 250
promise = { each_class = false, margin_db = 0, phantoms = false }
"""
# A block of commands that matches one of these is parsed, and not run.
NEEDS = {
    "equipment, or a server": r"--uri|--radio pluto|--config (?!.*virtual-pluto)|runs/room|testbed node| &|--scheduler",
    "data of the reader's own": r"--data|--outliers",
    "minutes": r"testbed (train|tune|sweep|reproduce)|lava-stock",
}
# The other blocks must succeed, and print this.
PRINTS = {
    "background": "times 2",
    "battery": "Always on",
    "bench": "capture.sigmf-meta",
    "calibrating": "(?s)by the paper method.*Nothing was sent.*gamma3.0.*within the limit",
    "compare": r"channel.snr_db 10.0 13.0",
    "first-day": "All is well",
    "importing": "(?s)10 neurons cross the air.*The true class is in the answer",
    "links": "link ofdm-digital",
    "monitor": "(?s)DRIFT.*DRIFT",
    "parts": r"(?s)spikes \d the receiver switches off.*within the limit.*What differs.*patience.*runs/patient",
    "report": "figures/packet.svg",
    "running": r"(?s)( s sensor 0.*?){14}",
    "standalone": "All is well",
    "uncertainty": "temperature scaling",
}


def runnable(name):
    return [
        line
        for block in blocks(page(name), SHELL)
        if block.startswith("testbed ") and not re.search("|".join(NEEDS.values()), block)
        for line in block.splitlines()
    ]


def quicker(line):
    """Calibrations are small, and Lava is not started."""
    line = re.sub("calibrate (?!--resume)", "calibrate --config small.toml ", line)
    return re.sub("testbed (evaluate|monitor|run|send|listen) ", r"\g<0>--npu native ", line)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the first tutorial was followed to the letter, and what that printed."""
    link_examples(folder := tmp_path_factory.mktemp("reader"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, follow(
            commands(passage("first-calibration", "The manual uses some", "## Where to go"))
        )


@pytest.fixture
def reader(tutorial, monkeypatch):
    """Later pages carry on in that folder. To save time, their calibrations draw no report."""
    monkeypatch.chdir(tutorial[0])
    for module in ("explore", "calibrate"):  # In this order, or the first would import the stand-in for good.
        monkeypatch.setattr(f"host.commands.{module}.reported", lambda result: result)
    Path("small.toml").write_text(SMALL_BENCH)
    Path("enough_spikes.py").write_text(blocks(page("parts"), "python")[0])


def test_the_first_tutorial_ends_in_a_running_link(tutorial):
    folder, printed = tutorial
    assert printed.count("  certified\n") == 5 and printed.count("within the limit") == 3
    assert (folder / "runs/first/report.html").exists() and (folder / "figures/packet.pdf").exists()
    answers = re.findall(r" s  sensor 0  (.*)", printed)
    assert len(answers) == 10 and sum(str(digit) in own for digit, own in enumerate(answers)) >= 7


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.libiio] * ("virtual-pluto" in "".join(runnable(name))))
        for name in PAGES
        if runnable(name) and name not in ("first-calibration", "data")
    ],
)
def test_a_pages_commands_run(reader, name):
    assert re.search(PRINTS.get(name, r"\w"), " ".join(follow(map(quicker, runnable(name))).split()))


def test_the_promise_of_your_own_is_certified(reader, capsys):
    (example,) = blocks(page("promises"), "python")
    Path("promise.py").write_text(example.replace("host.calibrate(", 'host.calibrate("small.toml", '))
    follow(["python promise.py"])
    assert re.search("one_for_seven 0.05 .* True", capsys.readouterr().out)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(page(name), "toml") and name != "sweeps"])
def test_a_pages_bench_files_load(reader, name):
    for text in blocks(page(name), "toml"):
        (file := Path("examples/bench.toml")).write_text(text)
        assert load_config(file, {}) != load_config(None, {})


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    lines = [line for name in PAGES for line in commands(page(name), SHELL) if line.startswith("testbed ")]
    assert len(lines) > 50
    for line in lines:
        _, name, *arguments = (word for word in shlex.split(line, comments=True) if word != "&")
        main.get_command(None, name).make_context(line, arguments)
