"""The controller, its configuration, run folders and the command line.

Each command is one function here: `from host import calibrate, evaluate, train`.
"""

import importlib
from typing import Any

# Imported on first use, so that `testbed --help` does not wait for NumPy.
__all__ = [
    "calibrate", "doctor", "dry_run", "evaluate", "examples", "export_nir", "export_sigmf", "import_nir",
    "inspect", "make_keys", "monitor", "node", "report", "reproduce", "resume", "sound", "sweep", "train",
    "virtual_pluto",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'host' has no attribute {name!r}")
    module = "calibrate" if name == "resume" else name
    return getattr(importlib.import_module(f"host.commands.{module}"), name)


def __dir__() -> list[str]:
    return __all__
