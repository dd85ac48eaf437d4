"""The folder of downloaded and unpacked files."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import filelock
import pooch
import requests

from deeplab.errors import WeightsError

VARIABLE = "DEEPLAB_CACHE"


def cache_folder() -> Path:
    return Path(os.environ.get(VARIABLE) or pooch.os_cache("deeplab")).expanduser()


def cached(name: str, identity: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled once, however many processes ask for it together.

    It gets its name only when `fill` has returned, so what is there is always whole.
    """
    root = cache_folder()
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    entry = root / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:100]}-{digest}"
    if entry.is_dir():
        return entry
    draft = entry.with_name(f"{entry.name}.partial")
    try:
        (root / ".locks").mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / ".locks" / digest):
            if not entry.is_dir():
                shutil.rmtree(draft, ignore_errors=True)  # Left by a process that was killed.
                draft.mkdir()
                try:
                    fill(draft)
                    draft.rename(entry)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise WeightsError(
            f"{error}. Free some space in {root}, or move it with {VARIABLE}."
        ) from None
    return entry


def download(url: str, target: Path) -> None:
    """Streams to `target`, with a progress bar on a terminal."""
    print(f"Downloading {target.name}", flush=True)
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**20, timeout=60)
    try:
        fetch(url, str(target), None)
    except requests.HTTPError as error:
        status = f"{error.response.status_code} {error.response.reason}"
        raise WeightsError(f"the server answered {status}. Check the address.") from None
    except requests.exceptions.ChunkedEncodingError:
        raise WeightsError("the connection was cut before the end. Try again.") from None
    except requests.RequestException as error:
        raise WeightsError(
            f"it could not be fetched ({type(error).__name__}). Try again."
        ) from None
    with target.open("rb") as file:
        if re.match(rb"\s*<(!doctype|html|head|body|\?xml)", file.read(256), re.IGNORECASE):
            raise WeightsError("the server sent a web page instead. Use the file's direct address.")


def require_hash(path: Path, expected: str) -> None:
    if expected and (actual := pooch.file_hash(str(path))) != expected:
        raise WeightsError(f"its SHA-256 is {actual}, not {expected}.")
