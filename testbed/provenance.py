"""What a user's own part is: its name, its arguments, and a hash of all that it is made of."""

import dis
import functools
import hashlib
import inspect
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from testbed.errors import InputError
from testbed.settings import Settings

PLAIN = str, bytes, int, float, complex, bool, type(None), range, PurePath, np.generic, np.dtype
OURS = "testbed", "host", "drivers", "lava_models"
LIBRARIES = {Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")}
UNHASHED = "__dict__", "__weakref__", "__doc__", "__module__", "__annotations__", "__slotnames__", "_abc_impl"


class PartRecord(Settings):
    """All that a run keeps of a part. Nothing is ever imported by this name."""

    name: str
    arguments: dict[str, Any]
    digest: str

    @classmethod
    def of(cls, part: object) -> "PartRecord":
        shown = {name: _shown(value) for name, value in vars(part).items() if not name.startswith("_")}
        return cls(name=type(part).__qualname__, arguments=shown, digest=digest_of(part))

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


def digest_of(value: object) -> str:
    """A hash of an object's attributes and its class's source, and of the user's code and constants that those name.

    Libraries go by name, but for the package that the class itself is from. A file that a part reads counts only if
    the part holds its content.
    """
    digest = hashlib.sha256()
    for piece in _Walk(type(value).__module__.partition(".")[0]).pieces(value):
        digest.update(len(piece).to_bytes(8, "little") + piece)
    return digest.hexdigest()


def _shown(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) <= 32:
        return list(map(_shown, value))
    if isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value)):
        return value
    return str(value) if isinstance(value, PLAIN) else getattr(value, "__name__", type(value).__name__)


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: dict[int, object] = {}

    def pieces(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, PLAIN):
            yield repr(value.item() if isinstance(value, np.generic) else value).encode()
        elif isinstance(value, list | tuple | set | frozenset | Mapping):
            items = value.items() if isinstance(value, Mapping) else value
            yield b"%d items" % len(items)
            for item in sorted(items, key=repr) if isinstance(value, set | frozenset) else items:
                yield from self.pieces(item)
        elif hasattr(value, "__array__") and not isinstance(value, type):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            content = self.pieces(array.tolist()) if array.dtype.hasobject else [array.tobytes()]
            yield from (f"{array.dtype}{array.shape}".encode(), *content)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from self._composite(value)

    def _composite(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, functools.partial):
            yield from self.pieces((value.func, value.args, value.keywords))
        elif isinstance(value, property | functools.cached_property):
            yield from self.pieces(getattr(value, "fget", None) or value.func)  # type: ignore[union-attr]
        elif isinstance(value, types.MethodType):
            yield from self.pieces((value.__func__, value.__self__))
        elif "__wrapped__" in dir(value) and not isinstance(value, type):  # Decorated, as by Numba.
            yield from self.pieces(value.__wrapped__)
        elif not isinstance(value, type | types.FunctionType | types.ModuleType | types.BuiltinFunctionType):
            content = self._library_name(value) or getattr(value, "__dict__", None) or _held(value)
            yield from self.pieces((type(value), content))
        elif not self._is_users(value):
            yield getattr(value, "__qualname__", value.__name__).encode()
        elif isinstance(value, type):
            members = {name: own for name, own in vars(value).items() if name not in UNHASHED}
            yield from self.pieces(
                (value.__bases__, {n: own for n, own in members.items() if _is_written(n, own)})
            )
        else:
            yield self._source(value)
            if isinstance(value, types.FunctionType):
                cells = [cell.cell_contents for cell in value.__closure__ or ()]
                named = {name: value.__globals__.get(name) for name in _names(value.__code__)}
                yield from self.pieces((value.__defaults__, value.__kwdefaults__, cells, named))

    def _is_users(self, value: Any) -> bool:
        package = (getattr(value, "__module__", None) or value.__name__).partition(".")[0]
        file = getattr(inspect.getmodule(value), "__file__", None)
        if package in OURS or isinstance(value, types.BuiltinFunctionType):
            return False
        if file is None:  # A notebook's, or else built into Python.
            return package == "__main__" or inspect.getmodule(value) is None
        return package == self._package or not LIBRARIES & set(Path(file).resolve().parents)

    def _library_name(self, value: Any) -> str | None:
        """Of an object that a library made for all to use, such as `scipy.stats.beta`."""
        module = None if self._is_users(type(value)) else inspect.getmodule(type(value))
        return next((name for name, own in vars(module).items() if own is value), None) if module else None

    def _source(self, value: Any) -> bytes:
        try:
            return inspect.getsource(value).encode()
        except (OSError, TypeError) as error:
            raise InputError(
                f"The source of {getattr(value, '__qualname__', value)} cannot be read, so a run could not tell "
                "whether it had changed. Define it in a file or a notebook."
            ) from error


def _held(value: Any) -> Any:
    """What an object with no `__dict__` holds, such as its slots, as pickling sees it. A ufunc has only its name."""
    try:
        _, *held = value.__reduce_ex__(4)
    except Exception:  # Locks, handles and the like each refuse in their own way.
        return getattr(value, "__name__", None)
    return [list(own) if isinstance(own, Iterator) else own for own in held]


def _is_written(name: str, member: Any) -> bool:
    """Not made by `dataclass`, `ABC` or Python itself."""
    if not name.startswith("__"):
        return True
    return isinstance(member, types.FunctionType) and not inspect.unwrap(
        member
    ).__code__.co_filename.startswith("<string")


def _names(code: types.CodeType) -> list[str]:
    """The globals that a function reads."""
    inner = [name for own in code.co_consts if isinstance(own, types.CodeType) for name in _names(own)]
    return sorted(
        {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"} | {*inner}
    )
