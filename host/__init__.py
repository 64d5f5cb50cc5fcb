"""The controller, its configuration, run folders and the command line.

Each command is one function here: `from host import calibrate, evaluate, train`.
"""

import importlib
from typing import Any

# Imported on first use, so that `testbed --help` does not wait for NumPy.
_COMMANDS = {
    "calibrate": "host.calibration",
    "resume": "host.calibration",
    "evaluate": "host.evaluation",
    "report": "host.reporting",
    "monitor": "host.monitoring",
    "train": "host.training",
    "sweep": "host.sweeping.running",
    "reproduce": "host.reproducing.running",
    "node": "host.nodes.node",
    "make_keys": "host.nodes.keys",
    "doctor": "host.checkup",
    "sound": "host.sounding",
    "dry_run": "host.dry_running",
    "export_nir": "host.nir_export",
    "export_sigmf": "host.sigmf_export",
    "virtual_pluto": "host.emulating",
}


def __getattr__(name: str) -> Any:
    if name not in _COMMANDS:
        raise AttributeError(f"module 'host' has no attribute {name!r}")
    return getattr(importlib.import_module(_COMMANDS[name]), name)
