"""The folder of downloaded and unpacked files."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
import tqdm

from deeplab.errors import DataError, StorageError
from deeplab.io import web
from deeplab.io.locks import file_lock

VARIABLE = "DEEPLAB_CACHE"


def cache_folder() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("deeplab")).expanduser()


def cached(name: str, identity: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled once, however many processes ask for it together.

    It gets its name only when `fill` has returned, so what is there is always whole.
    """
    root = cache_folder()
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    entry = root / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:100]}-{digest}"
    if entry.is_dir():
        return entry
    try:
        (root / ".locks").mkdir(parents=True, exist_ok=True)
        with file_lock(str(root / ".locks" / digest), wait=True) as is_alone:
            for stale in root.glob(f"{entry.name}.partial*") if is_alone else []:
                shutil.rmtree(stale, ignore_errors=True)  # Left by a process that was killed.
            if not entry.is_dir():
                _fill(entry, fill)
    except OSError as error:
        raise StorageError(
            f"{error}. Free some space in {root}, or move it with {VARIABLE}."
        ) from None
    return entry


def _fill(entry: Path, fill: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=f"{entry.name}.partial") as folder:
        (draft := Path(folder, "draft")).mkdir()
        fill(draft)
        if not entry.is_dir():  # Without locks, another process may have come first.
            draft.rename(entry)


def download(url: str, target: Path) -> None:
    """Streams to `target`, with a progress bar on a terminal."""
    print(f"Downloading {target.name}", flush=True)
    bar = tqdm.tqdm(unit="B", unit_scale=True, leave=False, disable=None)
    with contextlib.closing(bar), target.open("w+b") as file:
        for piece, length in web.stream(url):
            bar.total = length or None
            bar.update(file.write(piece))
        file.seek(0)
        if re.match(rb"\s*<(!doctype|html|head|body|\?xml)", file.read(256), re.IGNORECASE):
            raise DataError("the server sent a web page instead. Use the file's direct address.")


def require_hash(path: Path, expected: str) -> None:
    if expected:
        with path.open("rb") as file:
            actual = hashlib.file_digest(file, "sha256").hexdigest()
        if actual != expected:
            raise DataError(f"its SHA-256 is {actual}, not {expected}.")
