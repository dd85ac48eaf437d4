"""Files on a disk or in a bucket.

A call that fails for a passing reason is tried again. One that still fails raises `StorageError`:
nothing is ever taken for absent or empty because it could not be asked after.
"""

import contextlib
import errno
import fnmatch
import io
import json
import os
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

from deeplab.errors import ConfigError, DataError, StorageError
from deeplab.io.storage import Bucket, Status, is_remote, storage_of

Result = TypeVar("Result")

DRAFT_NAME = re.compile(r".+\.[0-9a-f]{8}\.tmp")
"""What `write_bytes` leaves behind if it is killed."""

RETRY_SECONDS = (0.2, 1.0, 4.0)
_PASSING = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY)
_COPY_BYTES = 32 * 2**20


def attempt(path: str, verb: str, call: Callable[[], Result]) -> Result:
    """`call()`, which may safely be repeated. A failure reads "`path` cannot be `verb`"."""
    pauses = iter(RETRY_SECONDS)
    while True:
        try:
            return call()
        except OSError as error:
            may_pass = isinstance(error, ConnectionError | TimeoutError) or error.errno in _PASSING
            if may_pass and (pause := next(pauses, None)) is not None:
                time.sleep(pause)
            elif verb == "read" and isinstance(error, FileNotFoundError):
                raise DataError(f"{path} does not exist.") from None
            else:
                fix = "Try again later." if may_pass else "Mend that, and try again."
                cause = str(error.strerror or error).rstrip(".")
                raise StorageError(f"{path} cannot be {verb}: {cause}. {fix}") from None


def status(path: str) -> Status | None:
    """None if there is nothing at `path`."""

    def ask() -> Status | None:
        with contextlib.suppress(FileNotFoundError):
            return storage_of(path).status(path)
        return None

    return attempt(path, "reached", ask)


def status_of_file(path: str) -> Status:
    return attempt(path, "read", lambda: storage_of(path).status(path))


def exists(path: str) -> bool:
    return status(path) is not None


def is_folder(path: str) -> bool:
    return bool((found := status(path)) and found.is_folder)


def list_names(folder: str) -> list[str]:
    """Sorted; empty if there is no such folder."""

    def ask() -> list[str]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return sorted(storage_of(folder).list(folder))
        return []

    return attempt(folder, "listed", ask)


def match_files(patterns: Iterable[str]) -> list[str]:
    """What each pattern matches in turn, with no repeats. Every pattern must match something."""
    paths: list[str] = []
    for pattern in patterns:
        if not (matches := _glob(pattern)):
            raise DataError(f"{pattern!r} matches no file. Correct the path, or remove it.")
        paths += matches
    return list(dict.fromkeys(paths))


def _glob(pattern: str) -> list[str]:
    """`glob.glob` would pass over a folder that it cannot list, and knows no buckets."""
    if exists(pattern):  # A literal path comes first, because real names hold brackets too.
        return [pattern]
    if not re.search(r"[*?[]", pattern):
        return []
    parent, name = posixpath.split(pattern.rstrip("/"))
    return [
        posixpath.join(folder, match)
        for folder in (_glob(parent) if parent else [""])
        for match in fnmatch.filter(list_names(folder or "."), name.replace("[^", "[!"))
        if name.startswith(".") or not match.startswith(".")
    ]


def read_bytes(path: str, offset: int = 0, length: int | None = None) -> bytes:
    """No more than these bytes are fetched. There are fewer if the file ends first."""
    return attempt(path, "read", lambda: storage_of(path).read(path, offset, length))


def read_text(path: str) -> str:
    """With every kind of line ending as "\\n"."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_bytes(path), object_hook=object_hook)
    except DataError:
        raise
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None


def open_reader(path: str, buffer_size: int = 2**20) -> BinaryIO:
    """A seekable file that fetches `buffer_size` bytes at a time."""
    return io.BufferedReader(_Ranges(path), buffer_size)


class _Ranges(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._path, self._size, self._position = path, status_of_file(path).size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        content = read_bytes(self._path, self._position, length) if length > 0 else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def write_bytes(path: str, content: bytes, *, durable: bool = False) -> None:
    """Writes all of `content` or nothing, and makes the folder if need be.

    A `durable` file also outlasts a power cut.
    """
    storage, draft = storage_of(path), f"{path}.{uuid.uuid4().hex[:8]}.tmp"

    def write() -> None:
        storage.make_folder(posixpath.dirname(path) or ".")
        try:
            storage.write(draft, content, "wb")
            if durable:
                storage.flush(draft)
            storage.rename(draft, path)
        except BaseException:
            with contextlib.suppress(OSError):
                storage.remove(draft)
            raise

    attempt(path, "written", write)


def append_bytes(path: str, content: bytes) -> None:
    storage, start = storage_of(path), found.size if (found := status(path)) else 0
    is_retry = False

    def append() -> None:
        nonlocal is_retry
        # A call that failed may have written any part of it.
        done = now.size - start if is_retry and (now := status(path)) else 0
        is_retry = True
        storage.write(path, content[done:], "ab")

    attempt(path, "written", append)


def download(source: str, target: str) -> None:
    """Copies a file from anywhere to a local `target`, and reads each byte once."""
    size = status_of_file(source).size
    for offset in range(0, max(size, 1), _COPY_BYTES):
        length = min(_COPY_BYTES, size - offset)
        if len(content := read_bytes(source, offset, length)) < length:
            raise StorageError(f"{source} changed while it was read. Try again.")
        append_bytes(target, content)


def move(source: str, target: str) -> None:
    """Renames within one storage, or uploads a local file. It replaces any file at `target`."""
    storage = storage_of(target)
    is_retry = False

    def rename() -> None:
        nonlocal is_retry
        if isinstance(storage, Bucket) and not is_remote(source):
            storage.upload(source, target)
            return os.remove(source)
        is_done = is_retry and exists(target) and not exists(source)  # Only the answer was lost.
        is_retry = True
        return None if is_done else storage.rename(source, target)

    attempt(target, "written", rename)


def make_folder(path: str) -> None:
    attempt(path, "written", lambda: storage_of(path).make_folder(path))


def flush(path: str) -> None:
    """Makes a file, or a folder's list of names, outlast a power cut."""
    attempt(path, "written", lambda: storage_of(path).flush(path))


def remove(path: str) -> None:
    """A file or a whole folder, if it is there."""

    def delete() -> None:
        with contextlib.suppress(FileNotFoundError):
            storage = storage_of(path)
            (storage.remove_tree if storage.status(path).is_folder else storage.remove)(path)

    attempt(path, "deleted", delete)


def require_unused(path: str, flag: str = "--output") -> None:
    if exists(path):
        raise ConfigError(f"{path} exists already. Delete it, or choose another {flag}.")


@contextlib.contextmanager
def new_folder(path: str) -> Iterator[str]:
    """A hidden draft folder to fill. It becomes `path` only if the block ends well.

    An object store cannot rename a folder, so there the draft is `path` itself.
    """
    path = path.rstrip("/") if is_remote(path) else os.path.realpath(path)
    if not is_folder(path) or list_names(path):
        require_unused(path)
    parent, name = posixpath.split(path)
    draft = path if is_remote(path) else f"{parent}/.{name}.partial"
    try:
        remove(draft)  # Left by a process that was killed.
        make_folder(draft)
        yield draft
        if draft != path:
            move(draft, path)
    except BaseException:
        with contextlib.suppress(StorageError):
            remove(draft)
        raise
