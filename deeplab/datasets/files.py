"""Files on any file system that TensorFlow knows, such as gs://."""

import contextlib
import io
import json
import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import requests
import tensorflow as tf

from deeplab.errors import ConfigError, DataError

gfile = tf.io.gfile

_MOST_BYTES_FROM_URL = 256 * 2**20

DRAFT_NAME = re.compile(r".+\.[0-9a-f]{8}\.tmp")
"""What `write_bytes` leaves behind if it is killed."""


def read_bytes(path: str) -> bytes:
    try:
        with gfile.GFile(path, "rb") as file:
            return file.read()
    except tf.errors.NotFoundError:
        raise DataError(f"{path} does not exist.") from None
    except tf.errors.OpError as error:
        raise DataError(f"{path} cannot be read: {error.message}") from None


def read_text(path: str) -> str:
    """With every kind of line ending as "\\n"."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_url(url: str) -> bytes:
    content = bytearray()
    try:
        with requests.get(url, stream=True, timeout=60) as response:
            response.raise_for_status()
            for chunk in response.iter_content(2**20):
                content += chunk
                if len(content) > _MOST_BYTES_FROM_URL:
                    raise DataError(f"{url} is larger than 256 MiB. Download it first.")
    except requests.RequestException as error:
        cause = getattr(error.response, "status_code", type(error).__name__)
        raise DataError(f"{url} could not be fetched ({cause}).") from None
    return bytes(content)


def read_json(path: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_bytes(path), object_hook=object_hook)
    except DataError:
        raise
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None


@contextlib.contextmanager
def new_folder(path: str) -> Iterator[str]:
    """A hidden draft folder to fill. It becomes `path` only if the block ends well.

    An object store cannot rename a folder, so there the draft is `path` itself.
    """
    path = path.rstrip("/") if "://" in path else os.path.realpath(path)
    if gfile.exists(path) and (not gfile.isdir(path) or gfile.listdir(path)):
        raise ConfigError(f"{path} exists already. Delete it, or choose another --output.")
    parent, name = posixpath.split(path)
    draft = path if "://" in path else f"{parent}/.{name}.partial"
    with contextlib.ExitStack() as undo:
        undo.callback(_discard, draft)
        try:
            _discard(draft)  # Left by a process that was killed.
            gfile.makedirs(draft)
            yield draft
            if draft != path:
                gfile.rename(draft, path, overwrite=True)
        except (tf.errors.PermissionDeniedError, tf.errors.ResourceExhaustedError) as error:
            raise ConfigError(f"{path} cannot be written: {error.message}") from None
        undo.pop_all()


def _discard(folder: str) -> None:
    if gfile.exists(folder):
        gfile.rmtree(folder)


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Reports a full disk or a missing permission as a fault of `path`."""
    try:
        yield
    except (tf.errors.OpError, OSError) as error:
        cause = re.sub(r"\{\{.*?\}\} |\[Op:.*", "", str(getattr(error, "message", error)))
        raise ConfigError(f"{path} cannot be written: {cause.strip().splitlines()[0]}") from None


def write_bytes(path: str, content: bytes) -> None:
    """Writes all of `content` or nothing, and makes the folder if need be."""
    folder, _, _ = path.rpartition("/")
    draft = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with writing(path):
            gfile.makedirs(folder or ".")
            with gfile.GFile(draft, "wb") as file:
                file.write(content)
            gfile.rename(draft, path, overwrite=True)
    finally:
        if gfile.exists(draft):
            gfile.remove(draft)


def match_files(patterns: Iterable[str]) -> list[str]:
    """What each pattern matches in turn, with no repeats. Every pattern must match something."""
    paths: list[str] = []
    for pattern in patterns:
        try:
            # A literal path comes first, because real names hold brackets too.
            matches = [pattern] if gfile.exists(pattern) else sorted(gfile.glob(pattern))
        except tf.errors.NotFoundError:
            matches = []
        if not matches:
            raise DataError(f"{pattern!r} matches no file. Correct the path, or remove it.")
        paths += matches
    return list(dict.fromkeys(paths))
