"""A bucket on the local disk, under TensorFlow's own `gfile`.

It replaces the C++ calls that `gfile` makes. Like the real file system for gs://, it fetches a
block for each read that its buffer does not hold (gcs_file_system.cc). Its scheme is unknown to
TensorFlow, so a call that got past it would reach no network.
"""

import collections
import os
import shutil
import types
from pathlib import Path

import tensorflow as tf
from tensorflow.python.lib.io import _pywrap_file_io as native

URL = "bucket://b"


class Bucket:
    def __init__(self, root, monkeypatch):
        self.root, self.requests, self.fetched = Path(root), 0, collections.Counter()
        self.before_call = lambda name, path: None
        self.root.mkdir(exist_ok=True)
        calls = {
            "FileExists": os.stat,
            "Stat": self._stat,
            "IsDirectory": lambda path: os.stat(path) and os.path.isdir(path),
            "GetChildren": os.listdir,
            "RecursivelyCreateDir": lambda path: os.makedirs(path, exist_ok=True),
            "DeleteFile": os.remove,
            "DeleteRecursively": shutil.rmtree,
            "RenameFile": lambda source, target, _: os.replace(source, target),
            "CopyFile": lambda source, target, _: shutil.copyfile(source, target),
            "BufferedInputStream": lambda path, size: _Reader(self, path, size),
            "WritableFile": lambda path, mode: _Writer(self, path, mode),
        }
        for name, call in calls.items():
            monkeypatch.setattr(native, name, self._routed(name, call, getattr(native, name)))
        create = tf.summary.create_file_writer
        monkeypatch.setattr(
            tf.summary, "create_file_writer", self._routed("Events", create, create)
        )

    def request(self, name, path):
        self.requests += 1
        self.before_call(name, path)

    def _routed(self, name, own, original):
        def call(*arguments):
            texts = [os.fsdecode(a) if isinstance(a, bytes) else a for a in arguments]
            if not any(str(text).startswith(URL) for text in texts):
                return original(*arguments)
            texts = [t.replace(URL, str(self.root)) if isinstance(t, str) else t for t in texts]
            if name not in ("BufferedInputStream", "WritableFile"):  # Opening asks nothing yet.
                self.request(name, texts[0])
            try:
                return own(*texts)
            except (FileNotFoundError, NotADirectoryError):
                raise _not_found() from None

        return call

    @staticmethod
    def _stat(path):
        found = os.stat(path)
        return types.SimpleNamespace(
            length=found.st_size, mtime_nsec=found.st_mtime_ns, is_directory=os.path.isdir(path)
        )


def _not_found():
    return tf.errors.NotFoundError(None, None, "No such object")


class _Reader:
    """The stream reads `size` bytes at a time from a file that holds one block."""

    def __init__(self, bucket, path, size):
        self._bucket, self._path, self._size, self._position = bucket, path, size, 0
        self._block_size = int(os.environ.get("GCS_READ_CACHE_BLOCK_SIZE_MB", "64")) * 2**20
        self._block = self._buffered = range(0)

    def tell(self):
        return self._position

    def seek(self, position):
        if position not in self._buffered:
            self._fetch(position - 1, 1)  # It makes sure that the file reaches so far.
        self._position = position

    def read(self, count):
        if not os.path.exists(self._path):
            raise _not_found()
        with open(self._path, "rb") as file:
            file.seek(self._position)
            content = file.read(count)
        end = self._position + len(content)
        while self._position < end:
            if self._position not in self._buffered:
                self._buffered = self._fetch(self._position, self._size)
            self._position = min(self._buffered.stop, end)
        return content

    def _fetch(self, start, count):
        wanted = range(start, min(start + count, size := os.path.getsize(self._path)))
        if not (self._block.start <= wanted.start and wanted.stop <= self._block.stop):
            self._bucket.request("Read", self._path)
            fetched = range(start, min(start + max(count, self._block_size), size))
            self._bucket.fetched[self._path] += len(fetched)
            self._block = fetched if count <= self._block_size else self._block
        return wanted


class _Writer:
    """An object is uploaded whole, when it is closed."""

    def __init__(self, bucket, path, mode):
        self._bucket, self._path = bucket, Path(path)
        self._content = self._path.read_bytes() if "a" in mode and self._path.exists() else b""

    def append(self, content):
        self._content += content

    def close(self):
        self._bucket.request("Write", str(self._path))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(self._content)
