"""Silencing a Pluto, and the keeper: a process that does it if the run is killed or crashes.

The keeper runs this file by itself, so that it acts within a moment. Import nothing of the testbed here.
"""

import errno
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PHY, DAC, ADC = "ad9361-phy", "cf-ad9361-dds-core-lpc", "cf-ad9361-lpc"
MIN_TX_GAIN_DB = -89.75
POWER_ON_KERNEL_BUFFERS, POWER_ON_GAIN_MODE = 4, "slow_attack"
BUSY_TRIES, BUSY_SECONDS = 50, 0.1
UNREACHED = "{} could not be reached to silence it. If it still has power, unplug it."


def mute(context: Any) -> None:
    """Lowest gain, and no DDS tone. Do it before destroying a buffer, since the DAC falls back to the DDS."""
    for name in ("voltage0", "voltage1"):
        if channel := context.find_device(PHY).find_channel(name, True):
            channel.attrs["hardwaregain"].value = str(MIN_TX_GAIN_DB)
    for channel in context.find_device(DAC).channels:
        if channel.id.startswith("altvoltage"):
            channel.attrs["scale"].value = "0"


def restore(context: Any) -> None:
    """Put back, as at power-on, what a plain pyadi-iio script relies on and never sets."""
    phy = context.find_device(PHY)
    phy.find_channel("altvoltage1", True).attrs["powerdown"].value = "0"
    phy.find_channel("voltage0").attrs["gain_control_mode"].value = POWER_ON_GAIN_MODE
    context.find_device(ADC).set_kernel_buffers_count(
        POWER_ON_KERNEL_BUFFERS
    )  # EBUSY while a buffer is open.


class Keeper:
    """Waits for its standard input to close, which happens however this process dies.

    It shares the device `lock`, so that it cannot silence a later run. `quiet` hides its warning.
    """

    def __init__(self, serial: str, lock: int, quiet: bool) -> None:
        self._process = subprocess.Popen(
            [sys.executable, __file__, serial],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if quiet else None,
            pass_fds=[lock],
            start_new_session=True,  # Out of reach of the terminal's signals, and of a kill of our group.
        )

    def follow(self, uri: str) -> None:
        """Say where the unit is now."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{uri}\n".encode())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _keep(serial: str, uri: str) -> None:
    import iio

    try:
        # Over USB, a new context also closes the buffers that the dead process left open.
        context = _once_free(lambda: iio.Context(uri))
        if context.attrs.get("hw_serial", "") != serial:
            return
        mute(context)
    except OSError:
        sys.exit(UNREACHED.format(f"The Pluto at {uri}"))
    with suppress(OSError):
        _once_free(lambda: restore(context))


def _once_free(call: Callable[[], Any]) -> Any:
    """The dead process's claim on USB, or its last capture, may take a moment to end."""
    for _ in range(BUSY_TRIES):
        try:
            return call()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
        time.sleep(BUSY_SECONDS)
    return call()


if __name__ == "__main__" and (uris := sys.stdin.read().split()):
    _keep(sys.argv[1], uris[-1])
