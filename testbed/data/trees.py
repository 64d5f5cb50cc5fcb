"""The files below a folder, or in a zip archive."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path

from testbed.archives import DAMAGE
from testbed.errors import InputError

MAX_FILES = 2_000_000
MAX_DEPTH = 12  # Far beyond any layout, so only a link that leads in a circle meets it.


class Tree:
    """`names` are relative to `root`, with `/` between their parts. Those of hidden files are left out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            self.archive = zipfile.ZipFile(root) if root.is_file() else None
            self._members = (
                {_member_name(info): info for info in self.archive.infolist()} if self.archive else {}
            )
            names = list(self._members) if self.archive else _names_below(root)
        except DAMAGE as error:
            raise InputError(f"Cannot read {root}: {error}. Give a folder or a whole zip file.") from error
        _require_few(names, root)
        self.names = sorted(name for name in names if not any(map(_is_hidden, name.split("/"))))

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def read(self, name: str, limit: int) -> bytes:
        """A file's content, if it has at most `limit` bytes."""
        path = self.path(name)
        try:
            if self.archive:
                size = self._members[name].file_size
                content = self.archive.read(self._members[name]) if size <= limit else b""
            else:
                # Bare descriptors: file objects would double the time for 60,000 small files.
                file = os.open(path, os.O_RDONLY)
                try:
                    size = os.fstat(file).st_size
                    content = os.read(file, size) if size <= limit else b""
                finally:
                    os.close(file)
        except DAMAGE as error:
            raise InputError(f"Cannot read {path}: {error}. Replace or remove it.") from error
        if size > limit:
            raise InputError(
                f"{path} is over the limit of {limit:,} bytes for such a file. Split or remove it."
            )
        return content


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _member_name(info: zipfile.ZipInfo) -> str:
    """macOS and `zip` write UTF-8 without saying so, and some Windows tools write backslashes."""
    name = info.filename
    with suppress(UnicodeError):
        name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _names_below(root: Path) -> list[str]:
    names: list[str] = []
    for parent, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        below = Path(parent).relative_to(root).parts
        if len(below) > MAX_DEPTH:
            raise InputError(
                f"{parent} is over the limit of {MAX_DEPTH} folders deep. Does a link lead in a circle?"
            )
        folders[:] = [name for name in folders if not _is_hidden(name)]
        prefix = "".join(f"{name}/" for name in below)
        names += (prefix + file for file in files)
        _require_few(names, root)
    return names


def _require_few(names: list[str], root: Path) -> None:
    if len(names) > MAX_FILES:
        raise InputError(
            f"{root} holds over the limit of {MAX_FILES:,} files. Give the data set's own folder."
        )


def _raise(error: OSError) -> None:
    raise error
