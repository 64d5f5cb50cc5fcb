"""Finding libiio, and finding a Pluto on USB. The network is never searched."""

import ctypes
from types import ModuleType

from testbed.errors import BenchError, InputError

USB_PLUTOS = b"usb=0456:b673"


def load_libiio() -> ModuleType:
    """The `iio` module, which fails to import without the C library."""
    try:
        import iio
    except (ImportError, OSError, AttributeError, TypeError) as error:
        raise BenchError(
            "The libiio library is missing, and a Pluto needs it, real or virtual. Install version 0.24 to 0.26: "
            "`sudo apt install libiio0` on Debian or Ubuntu, or libiio from conda-forge."
        ) from error
    return iio


def scan_usb() -> dict[str, str]:
    """The description of each Pluto on USB, by URI.

    `iio.scan_contexts` takes no filter and would search the network too, so this repeats it with one.
    """
    iio = load_libiio()
    found = ctypes.POINTER(iio._ContextInfoPtr)()
    scan = iio._create_scan_context(USB_PLUTOS, 0)
    try:
        count = iio._get_context_info_list(scan, ctypes.byref(found))
        plutos = {
            iio._context_info_get_uri(found[n]).decode(): iio._context_info_get_description(found[n]).decode()
            for n in range(count)
        }
        iio._context_info_list_free(found)
    finally:
        iio._destroy_scan_context(scan)
    return plutos


def find_pluto(serial: str = "") -> str:
    """The URI of the one Pluto on USB, or of the one with this serial number."""
    try:
        plutos = {uri: text for uri, text in scan_usb().items() if serial in text}
    except OSError as error:
        raise BenchError(f"Cannot look on USB: {error.strerror}. Name the Pluto with --uri.") from error
    if not plutos:
        raise BenchError(
            "No Pluto was found on USB. Plug in its middle socket and wait for the LED to blink; on Linux, install "
            "Analog Devices' udev rules. Name a networked one with --uri ip:HOST, or try --radio virtual-pluto."
        )
    if len(plutos) > 1:
        listed = "; ".join(f"{uri} is {text}" for uri, text in plutos.items())
        raise InputError(f"There are {len(plutos)} Plutos on USB: {listed}. Choose with --uri and --rx-uri.")
    return next(iter(plutos))
