"""Compiling the receiver's kernels in a second process."""

import subprocess
import sys

import numba
import psutil

from host.calibration import rehearsal

CODE = """
import numpy as np
from drivers.framing.pulse import modulate
from drivers.loopback import loopback
from host.calibration.rehearsal import LinkSettings, load_model, rehearse
from testbed.data.digits import Digits
from testbed.link.standalone.impulses import _demodulate
from testbed.link.standalone.synchronisation import _synchronise
from testbed.live import RadioPath, send_live
from tests.links import path_of, pipeline_of

def show():
    print(*(len(own.signatures) for own in (_synchronise, _demodulate, modulate)))

rehearse("standalone")
show()
pipeline = pipeline_of(load_model("nmnist"), LinkSettings(name="standalone"))
path = RadioPath(path_of(pipeline).channel, loopback(pipeline.link.settings))
send_live(pipeline, path, Digits("Test"), np.arange(5), pipeline.link.always_on(), 0)
show()
"""


def test_it_compiles_just_what_real_frames_need(pytestconfig):
    lines = subprocess.check_output([sys.executable, "-c", CODE], cwd=pytestconfig.rootpath, text=True)
    assert lines.splitlines() == ["1 1 1", "1 1 1"]


def test_one_process_starts_once_something_is_compiled_and_none_is_left(monkeypatch):
    monkeypatch.setattr(rehearsal, "thread_count", lambda: 2)
    before = set(psutil.Process().children())
    with rehearsal.compiling_ahead("standalone"):
        assert set(psutil.Process().children()) <= before
        assert [numba.njit(lambda: 1)() for _ in range(2)] == [1, 1]
        assert len(set(psutil.Process().children()) - before) == 1
    assert set(psutil.Process().children()) <= before
