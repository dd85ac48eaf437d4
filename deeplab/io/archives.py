"""Unpacks archives that came from anywhere."""

import functools
import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from deeplab.errors import DataError

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
MOST_BYTES = 64 * 2**30
MOST_MEMBERS = 10_000

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    RuntimeError,
)


class _Member(NamedTuple):
    name: str
    size: int
    kind: str  # "file", "folder" or "link"
    open: Callable[[], IO[bytes] | None]


def is_archive(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def unpack(archive: Path, folder: Path, most_members: int = MOST_MEMBERS) -> None:
    """Writes only plain files, only inside `folder`, and only up to the limits."""
    total = 0
    try:
        for count, member in enumerate(_members(archive), start=1):
            path = PureWindowsPath(member.name)  # It knows both kinds of slash, and drives.
            if path.anchor or ".." in path.parts or member.kind == "link":
                raise DataError(
                    f"its member {member.name!r} is a link or points outside the archive's folder."
                )
            total += member.size
            if total > MOST_BYTES or count > most_members:
                raise DataError(f"it holds more than 64 GiB or {most_members:,} files.")
            if member.kind == "file" and (content := member.open()):
                target = folder.joinpath(*path.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file, 2**20)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"it is not a whole archive ({cause}).") from None


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as files:
            for info in files.infolist():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                kind = "link" if is_link else "folder" if info.is_dir() else "file"
                yield _Member(
                    info.filename, info.file_size, kind, functools.partial(files.open, info)
                )
        return
    with tarfile.open(archive) as tar:
        for entry in tar:
            kind = "file" if entry.isfile() else "folder" if entry.isdir() else "link"
            yield _Member(entry.name, entry.size, kind, functools.partial(tar.extractfile, entry))
        while tar.fileobj and tar.fileobj.read(2**20):  # gzip's checksum comes at the very end.
            pass
