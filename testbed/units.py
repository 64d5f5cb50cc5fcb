"""Quantities that users write with their unit."""

import re
from typing import Any

MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "µs": 1e-3, "μs": 1e-3}


def milliseconds(text: Any) -> float:
    """From text such as "150 ms". A bare number is refused, since it could be steps or seconds."""
    match = re.fullmatch(rf"\s*(\d*\.?\d+)\s*({'|'.join(MILLISECONDS)})\s*", str(text))
    if not match or not float(match[1]):
        raise ValueError(f'{text!r} is not a time. Write it in quotes with its unit, as in "150 ms"')
    return float(match[1]) * MILLISECONDS[match[2]]
