"""Keeps a second trainer out of a run's folder. A trainer that dies lets go.

File locks would do on one machine. But buckets have none, and network file systems may have none
or keep them for each machine apart. So the holder also keeps changing a file, its heartbeat, which
needs no clocks to agree.
"""

import contextlib
import socket
import threading
import time
import uuid

from deeplab.errors import ConfigError, DataError, UserError
from deeplab.io import files
from deeplab.io.locks import HeldError, file_lock
from deeplab.io.storage import is_remote

_SECONDS_BETWEEN_BEATS = 10.0
_BEATS_UNTIL_DEAD = 4


def in_use(folder: str) -> ConfigError:
    return ConfigError(
        f"Another trainer is using {folder}. Stop it, or choose another experiment_name or "
        "--model_dir."
    )


class RunLock(contextlib.ExitStack):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder, self._path = folder, f"{folder}/.heartbeat"
        self._host = f"{socket.gethostname()} ".encode()
        self._holder = self._host + uuid.uuid4().hex.encode()
        self._done = threading.Event()

    def __enter__(self) -> "RunLock":
        with contextlib.ExitStack() as stack:
            files.make_folder(self._folder)
            try:
                lock = file_lock(f"{self._folder}/.lock", wait=False)
                has_file_lock = not is_remote(self._folder) and stack.enter_context(lock)
            except HeldError:
                raise in_use(self._folder) from None
            # A trainer that lived on this machine would have had the file lock.
            if (last := self._read()) and not (has_file_lock and last.startswith(self._host)):
                self._require_dead(last)
            self._beat()
            self.push(stack.pop_all())
        (thread := threading.Thread(target=self._keep_beating, daemon=True)).start()
        self.callback(self._release, thread)
        return self

    def confirm(self) -> None:
        """Two trainers may have started together, or this one was paused and taken for dead."""
        if self._is_taken():
            raise in_use(self._folder)

    def _require_dead(self, last: bytes) -> None:
        for _ in range(_BEATS_UNTIL_DEAD):
            time.sleep(_SECONDS_BETWEEN_BEATS)
            if (now := self._read()) is None:
                return
            if now != last:
                raise in_use(self._folder)

    def _keep_beating(self) -> None:
        while not self._done.wait(_SECONDS_BETWEEN_BEATS):
            with contextlib.suppress(UserError):  # The job's own writes report a lasting fault.
                self.confirm()
                self._beat()

    def _release(self, thread: threading.Thread) -> None:
        self._done.set()
        thread.join()
        with contextlib.suppress(UserError):  # One that is left only makes the next start wait.
            self.confirm()
            files.remove(self._path)

    def _beat(self) -> None:
        files.write_bytes(self._path, b"%b %d" % (self._holder, time.time_ns()))

    def _is_taken(self) -> bool:
        return not (self._read() or self._holder).startswith(self._holder)

    def _read(self) -> bytes | None:
        try:
            return files.read_bytes(self._path)
        except DataError:  # It does not exist.
            return None
