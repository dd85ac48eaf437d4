"""Facts about files that take long to find, kept until the files change."""

import contextlib
import hashlib
import itertools
import json
import posixpath
import time
from collections.abc import Callable, Sequence
from typing import Any

from deeplab.errors import UserError
from deeplab.io import files
from deeplab.io.cache import cache_folder
from deeplab.io.parallel import map_in_order
from deeplab.io.storage import is_remote

Entries = dict[str, list[Any]]
"""By path: the file's version, and its facts as plain JSON values."""

_SECONDS_WORTH_KEEPING = 1.0
_REQUESTS_AT_ONCE = 64


class FileIndex:
    """`kept` goes to this machine's cache by itself, and a run passes it on to other machines."""

    def __init__(self, known: Entries | None = None, *, is_current: bool = False) -> None:
        """If `known` `is_current`, its files are not asked after again."""
        self._known, self._is_current = known or {}, is_current
        self.kept: Entries = {}

    def facts(self, paths: Sequence[str], find: Callable[[str, int], Any]) -> list[Any]:
        """`find(path, size)` for each of `paths`."""
        if not paths:
            return []
        folder = posixpath.dirname(paths[0])
        cache_file = f"{cache_folder()}/indexes/{hashlib.sha256(folder.encode()).hexdigest()}.json"
        cached = read_entries(cache_file)

        def entry(path: str) -> list[Any]:
            if self._is_current and path in self._known:
                return self._known[path]
            status = files.status_of_file(path)
            version = f"{status.size} {status.changed}"
            known = (entries[path] for entries in (self._known, cached) if path in entries)
            return next((e for e in known if e[0] == version), None) or [
                version,
                find(path, status.size),
            ]

        # On a disk, one thread is quicker than several that queue for the GIL.
        threads = _REQUESTS_AT_ONCE if is_remote(folder) else 1
        start = time.monotonic()
        found = dict(
            zip(unique := dict.fromkeys(paths), map_in_order(entry, unique, threads), strict=True)
        )
        is_slow = is_remote(folder) or time.monotonic() - start > _SECONDS_WORTH_KEEPING
        if is_slow or any(path in found for path in itertools.chain(cached, self._known)):
            self.kept |= found
            if (merged := cached | found) != cached:
                with contextlib.suppress(UserError):  # A home folder may be read-only.
                    files.write_bytes(cache_file, json.dumps(merged).encode())
        return [found[path][1] for path in paths]


def read_entries(path: str) -> Entries:
    """Nothing is lost with an index that cannot be read: it is made again."""
    try:
        return files.read_json(path)
    except UserError:
        return {}
