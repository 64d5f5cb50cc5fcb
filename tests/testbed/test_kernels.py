"""Numba's cache, and what compiling does to the process."""

import gc
import os
import shutil
import subprocess
import sys

import numba
import numpy as np

from testbed import kernel_files, kernels
from testbed.link.decision import log_loss
from testbed.networks.loops import Product, Rows


def test_a_kernel_is_compiled_again_when_what_it_imports_indirectly_changes(tmp_path):
    (package := tmp_path / "testbed").mkdir()
    for module in (kernels, kernel_files):
        shutil.copy(module.__file__, package)
    head = "from testbed.kernels import kernel\n"
    sources = {
        "__init__": "",
        "constants": "ANSWER = 1",
        "inner": head + "from testbed.constants import ANSWER\n@kernel\ndef inner(): return ANSWER",
        "outer": head + "from testbed.inner import inner\n@kernel\ndef outer(): return inner()",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)

    def answer_and_hits():
        code = "from testbed.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment).split()

    assert answer_and_hits() == [b"1", b"0"]
    assert answer_and_hits() == [b"1", b"1"]
    (package / "constants.py").write_text("ANSWER = 22")
    assert answer_and_hits() == [b"22", b"0"]


def test_compiling_leaves_the_garbage_collector_as_it_was():
    try:
        for switch, enabled in ((gc.disable, False), (gc.enable, True)):
            switch()
            assert numba.njit(lambda: 1)() == 1
            assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_arguments_of_other_types_never_share_a_file():
    grid = np.zeros((2, 2))
    frozen = grid.copy()
    frozen.flags.writeable = False
    arrays = grid, grid.T, grid[:, :1], grid.astype(np.float32), grid[0], frozen
    values = *arrays, *((own,) for own in arrays), *map(Rows, arrays), *map(Product, arrays)
    files = log_loss._cache._cache_file
    assert len({files._name(((numba.typeof(own),), "processor")) for own in values}) == len(values)
