"""Unpacks archives that came from anywhere."""

import functools
import gzip
import os
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from deeplab.errors import DataError, error_context
from deeplab.io import files
from deeplab.io.cache import cached
from deeplab.io.storage import is_remote

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
MOST_BYTES = 64 * 2**30
MOST_MEMBERS, MOST_IN_A_DATASET = 10_000, 2_000_000

_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    NotADirectoryError,
    FileExistsError,
    IsADirectoryError,
    UnicodeDecodeError,
)


class _Member(NamedTuple):
    name: str
    size: int
    kind: str  # "file", "folder" or "link"
    open: Callable[[], IO[bytes] | None]


def is_archive(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def unpacked(path: str) -> str:
    """Where `path` is once the archive that it names, or leads into, is unpacked in the cache."""
    parts = path.rstrip("/").split("/")
    for end in (n + 1 for n, part in enumerate(parts) if is_archive(part)):
        archive = "/".join(parts[:end])
        if (found := files.status(archive)) and not found.is_folder:
            place = archive if is_remote(archive) else os.path.realpath(archive)
            with error_context(archive):
                fill = functools.partial(_unpack_dataset, archive, parts[end - 1])
                folder = cached("dataset", f"{place} {found.size} {found.modified}", fill)
            return "/".join([str(folder), _stem(parts[end - 1]), *parts[end:]])
    return path


def _stem(name: str) -> str:
    """It names the unpacked folder, as it may tell what is inside: masks.zip, or train.zip."""
    return name.rpartition(".")[0].removesuffix(".tar").strip(".") or "data"


def _unpack_dataset(archive: str, name: str, folder: Path) -> None:
    (target := folder / _stem(name)).mkdir()
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if is_remote(archive):
            files.download(archive, archive := f"{scratch}/{name}")
        unpack(Path(archive), target, MOST_IN_A_DATASET)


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
        with zipfile.ZipFile(archive) as packed:
            if sum(info.file_size for info in packed.infolist()) > MOST_BYTES:
                raise DataError("it holds more than 64 GiB. Unpack it yourself.")
            for info in packed.infolist():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                kind = "link" if is_link else "folder" if info.is_dir() else "file"
                yield _Member(
                    info.filename, info.file_size, kind, functools.partial(packed.open, info)
                )
        return
    with tarfile.open(archive) as tar:
        for entry in tar:
            kind = "file" if entry.isfile() else "folder" if entry.isdir() else "link"
            yield _Member(entry.name, entry.size, kind, functools.partial(tar.extractfile, entry))
        while tar.fileobj and tar.fileobj.read(2**20):  # gzip's checksum comes at the very end.
            pass
