"""Numba's cache, and what compiling does to the process."""

import gc
import os
import shutil
import subprocess
import sys

import numba

from testbed import kernels


def test_a_kernel_is_compiled_again_when_what_it_imports_indirectly_changes(tmp_path):
    (package := tmp_path / "testbed").mkdir()
    shutil.copy(kernels.__file__, package)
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
