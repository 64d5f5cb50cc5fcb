"""A controller that keeps Lava busy from two threads until it is interrupted or killed."""

import itertools
import signal
import sys

import numpy as np

from host.nodes.local import lava_installed, local_npu
from testbed.kernels import threaded_map
from tests.lava_models.cases import ordinary

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
    model, sensed, _, _ = ordinary(np.random.default_rng(0))
    assert lava_installed()
    with local_npu(model) as npu:
        npu.encode(sensed)
        print("lava" in sys.modules, flush=True)
        for _ in threaded_map(npu.encode, itertools.repeat(sensed)):
            pass
