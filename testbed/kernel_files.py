"""How compiled kernels are kept on disk. Numba's own way can run stale code, for two reasons.

It watches only a kernel's own file, though it builds in the functions and constants that the file imports. And it
writes an index before the code, so that a process that comes between the two loads what was there before.
"""

import functools
import hashlib
import pickle
import re
from pathlib import Path
from typing import Any

from numba.core.caching import Cache, IndexDataCacheFile

_ROOT = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(rb"^from ((?:testbed|drivers)[\w.]*) import", re.MULTILINE)


class KernelFiles(IndexDataCacheFile):
    """One file for each signature, written whole, which says what source it was compiled from."""

    def __init__(self, cache: Cache) -> None:
        stamp = _source_stamp(Path(cache._py_func.__code__.co_filename))
        super().__init__(cache.cache_path, cache._impl.filename_base, stamp)

    def save(self, key: tuple, data: Any) -> None:
        self._save_data(self._name(key), (self._version, self._source_stamp, self._dump(data)))

    def load(self, key: tuple) -> Any:
        try:
            *origin, data = self._load_data(self._name(key))
        except OSError:
            return None
        return pickle.loads(data) if origin == [self._version, self._source_stamp] else None

    def _name(self, key: tuple) -> str:
        """The `key` begins with the arguments' types and the processor."""
        return self._data_name(int.from_bytes(hashlib.sha256(repr(key[:2]).encode()).digest()[:8], "big"))


@functools.cache
def _source_stamp(file: Path) -> frozenset[bytes]:
    """The digests of a source file and of all that it imports from this project, however indirectly."""
    files = [file]
    for own in files:
        files += [imported for imported in _read_source(own)[1] if imported not in files]
    return frozenset(_read_source(own)[0] for own in files)


@functools.cache
def _read_source(file: Path) -> tuple[bytes, list[Path]]:
    source = file.read_bytes()
    modules = (_ROOT.joinpath(*name.decode().split(".")) for name in _OWN_IMPORT.findall(source))
    imported = [own / "__init__.py" if own.is_dir() else own.with_suffix(".py") for own in modules]
    return hashlib.sha256(source).digest(), imported
