"""Two changes to Lava 0.10.0, its final release, made as it is imported."""

import dataclasses
import importlib
import mmap
from types import SimpleNamespace
from typing import Any


def import_lava() -> None:
    """Import the module of Lava that has an unhashable dataclass default, which Python 3.11 refuses."""
    original = dataclasses.dataclass

    def dataclass(cls: Any = None, /, **options: Any) -> Any:
        if getattr(cls, "__name__", None) == "ByteEncoder":
            options["unsafe_hash"] = True
        return original(cls, **options)

    dataclasses.dataclass = dataclass
    try:
        importlib.import_module("lava.magma.compiler.var_model")
    finally:
        dataclasses.dataclass = original


def use_anonymous_memory() -> None:
    """Keep Lava's channels in memory that has no name, and so is freed however its processes end.

    Lava's own manager leaves files in /dev/shm when it is killed. Forked processes need no names.
    """
    from lava.magma.runtime.message_infrastructure import multiprocessing

    multiprocessing.SharedMemoryManager = _AnonymousMemory


class _AnonymousMemory:
    """Stands in for Lava's `SharedMemoryManager`."""

    def start(self) -> None:
        """There is no manager process to start."""

    def shutdown(self) -> None:
        """A mapping goes with its last channel."""

    def create_shared_memory(self, size: int) -> SimpleNamespace:
        return SimpleNamespace(buf=memoryview(mmap.mmap(-1, size)))
