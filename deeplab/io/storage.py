"""The two kinds of storage, behind one interface whose every failure is an `OSError`.

Only `FileNotFoundError` means that something is absent. Programs use `deeplab.io.files`.
"""

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
from collections.abc import Iterator
from typing import NamedTuple


class Status(NamedTuple):
    is_folder: bool
    size: int
    modified: int  # In nanoseconds, as is the next.
    changed: int  # Unlike `modified`, no copying tool can set it back.


def is_remote(path: str) -> bool:
    return "://" in path


def storage_of(path: str) -> "Disk | Bucket":
    return _bucket() if is_remote(path) else _DISK


class Disk:
    """Local and network file systems."""

    list = staticmethod(os.listdir)
    remove = staticmethod(os.remove)
    remove_tree = staticmethod(shutil.rmtree)
    rename = staticmethod(os.replace)

    def status(self, path: str) -> Status:
        try:
            found = os.stat(path)
        except NotADirectoryError:
            raise FileNotFoundError(path) from None
        return Status(
            stat.S_ISDIR(found.st_mode), found.st_size, found.st_mtime_ns, found.st_ctime_ns
        )

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        with open(path, "rb") as file:
            if offset:
                file.seek(offset)
            return file.read(length)

    def write(self, path: str, content: bytes, mode: str) -> None:
        with open(path, mode) as file:
            file.write(content)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def flush(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot flush a folder.
                raise
        finally:
            os.close(descriptor)


class Bucket:
    """Whatever else TensorFlow knows, such as gs://."""

    def __init__(self) -> None:
        import tensorflow as tf
        from tensorflow.python.lib.io import _pywrap_file_io

        self._gfile, self._streams = tf.io.gfile, _pywrap_file_io

    def status(self, path: str) -> Status:
        with as_os_errors():  # Not `gfile.isdir`, which answers False to any error.
            found = self._gfile.stat(path)
            if found.is_directory and not self._gfile.exists(path):
                raise FileNotFoundError(path)  # `stat` may take the start of a name for a folder.
        return Status(found.is_directory, found.length, found.mtime_nsec, found.mtime_nsec)

    def list(self, path: str) -> list[str]:
        try:
            with as_os_errors():
                return [name.rstrip("/") for name in self._gfile.listdir(path)]
        except FileNotFoundError:  # `listdir` asks `isdir` first, so this may be any error.
            if not self.status(path).is_folder:
                raise NotADirectoryError(path) from None
            raise ConnectionError("the folder could not be listed") from None

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        length = self.status(path).size - offset if length is None else length
        with as_os_errors():
            # The stream under `GFile`, which would fetch 512 KiB at a time whatever is asked for.
            stream = self._streams.BufferedInputStream(path, max(length, 1))
            if offset:
                stream.seek(offset)
            return stream.read(length)

    def write(self, path: str, content: bytes, mode: str) -> None:
        with as_os_errors(), self._gfile.GFile(path, mode) as file:
            file.write(content)

    def upload(self, source: str, path: str) -> None:
        with as_os_errors():
            self._gfile.copy(source, path, overwrite=True)

    def make_folder(self, path: str) -> None:
        with as_os_errors():
            self._gfile.makedirs(path)

    def remove(self, path: str) -> None:
        with as_os_errors():
            self._gfile.remove(path)

    def remove_tree(self, path: str) -> None:
        with as_os_errors():
            self._gfile.rmtree(path)

    def rename(self, source: str, target: str) -> None:
        with as_os_errors():
            self._gfile.rename(source, target, overwrite=True)

    def flush(self, path: str) -> None:
        """An object is durable as soon as it exists."""


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Around calls in which TensorFlow reads or writes files."""
    import tensorflow as tf

    numbers = {
        tf.errors.NotFoundError: errno.ENOENT,
        tf.errors.PermissionDeniedError: errno.EACCES,
        tf.errors.UnauthenticatedError: errno.EACCES,
        tf.errors.ResourceExhaustedError: errno.ENOSPC,
        tf.errors.DeadlineExceededError: errno.ETIMEDOUT,
        tf.errors.UnavailableError: errno.EIO,
        tf.errors.InternalError: errno.EIO,
        tf.errors.UnknownError: errno.EIO,
    }
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(numbers.get(type(error), errno.EINVAL), first_line(error)) from None


def first_line(error: Exception) -> str:
    """Of one of TensorFlow's errors, without the names of graph nodes."""
    message = re.sub(r"\{\{.*?\}\} |\[Op:.*", "", str(getattr(error, "message", error)))
    return message.strip().partition("\n")[0]


_DISK, _bucket = Disk(), functools.cache(Bucket)
