"""The files below a folder, or in a zip or tar archive."""

import os
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from lzma import LZMAError
from pathlib import Path, PurePosixPath

from testbed.archives import DAMAGE
from testbed.errors import InputError

MAX_FILES = 2_000_000
MAX_DEPTH = 12  # Far beyond any layout, so only a link that leads in a circle meets it.
MAX_FILE_BYTES = 1 << 31
TAR_SUFFIXES = ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2"
ARCHIVE_SUFFIXES = ".zip", *TAR_SUFFIXES


class Tree:
    """`names` are relative to `root`, with `/` between their parts. Those of hidden files are left out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._zip: zipfile.ZipFile | None = None
        self._unpacked: dict[str, str] = {}
        try:
            if root.is_dir():
                names = _names_below(root)
            elif root.name.lower().endswith(TAR_SUFFIXES):
                self._unpack_tar()
                names = list(self._unpacked)
            else:
                self._zip = zipfile.ZipFile(root)
                self._members = {_member_name(info): info for info in self._zip.infolist()}
                names = list(self._members)
        except (*DAMAGE, tarfile.TarError, LZMAError) as error:
            raise InputError(
                f"Cannot read {root}: {error}. Give a data set's folder, or a whole zip or tar file."
            ) from error
        _require_few(len(names), root)
        self.names = sorted(name for name in names if not any(map(_is_hidden, name.split("/"))))

    def path(self, name: str) -> str:
        """For messages."""
        return f"{self.root}/{name}"

    def read(self, name: str, limit: int) -> bytes:
        """A file's content, if it has at most `limit` bytes."""
        try:
            if self._zip:
                self._require_small(name, self._members[name].file_size, limit)
                return self._zip.read(self._members[name])
            # Bare descriptors: file objects would double the time for 60,000 small files.
            file = os.open(self._unpacked.get(name) or self.path(name), os.O_RDONLY)
            try:
                self._require_small(name, size := os.fstat(file).st_size, limit)
                return os.read(file, size)
            finally:
                os.close(file)
        except DAMAGE as error:
            raise self._damaged(name, error) from error

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        """A path to a file, with its suffix. One from a zip archive is unpacked for the while."""
        if not self._zip:
            yield Path(self._unpacked.get(name) or self.path(name))
            return
        self._require_small(name, self._members[name].file_size, MAX_FILE_BYTES)
        with tempfile.NamedTemporaryFile(suffix=PurePosixPath(name).suffix) as file:
            try:
                with self._zip.open(self._members[name]) as packed:
                    shutil.copyfileobj(packed, file)
                file.flush()
            except DAMAGE as error:
                raise self._damaged(name, error) from error
            yield Path(file.name)

    def _unpack_tar(self) -> None:
        """A tar archive can only be read from its start. Its files are numbered, so no name leads out of the folder."""
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with tarfile.open(self.root) as archive:
            for number, member in enumerate(archive):
                _require_few(number, self.root)
                if member.isfile() and (packed := archive.extractfile(member)):
                    name = PurePosixPath(member.name)
                    self._require_small(str(name), member.size, MAX_FILE_BYTES)
                    with (path := Path(folder, f"{number}{name.suffix}")).open("wb") as file:
                        shutil.copyfileobj(packed, file)
                    self._unpacked[str(name)] = str(path)

    def _require_small(self, name: str, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"{self.path(name)} is over the limit of {limit:,} bytes for such a file. Split or remove it."
            )

    def _damaged(self, name: str, error: BaseException) -> InputError:
        return InputError(f"Cannot read {self.path(name)}: {error}. Replace or remove it.")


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
        _require_few(len(names), root)
    return names


def _require_few(count: int, root: Path) -> None:
    if count > MAX_FILES:
        raise InputError(
            f"{root} holds over the limit of {MAX_FILES:,} files. Give the data set's own folder."
        )


def _raise(error: OSError) -> None:
    raise error
