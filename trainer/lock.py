"""Keeps a second trainer out of a run's folder. A trainer that dies lets go."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from deeplab.datasets.files import gfile, read_bytes, write_bytes, writing
from deeplab.errors import ConfigError, UserError

_SECONDS_BETWEEN_BEATS = 10.0
_BEATS_UNTIL_DEAD = 4


@contextlib.contextmanager
def sole_trainer(folder: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            if "://" in folder:
                raise NotImplementedError
            with writing(folder):
                stack.enter_context(_file_lock(folder))
        except NotImplementedError:  # Also from Lustre that is mounted without `flock`.
            stack.enter_context(_heartbeat(folder))
        yield


def in_use(folder: str) -> ConfigError:
    return ConfigError(
        f"Another trainer is using {folder}. Stop it, or choose another experiment_name or "
        "--model_dir."
    )


def _file_lock(folder: str) -> contextlib.AbstractContextManager[object]:
    try:
        return filelock.FileLock(f"{folder}/.lock", thread_local=False).acquire(blocking=False)
    except filelock.Timeout:
        raise in_use(folder) from None


@contextlib.contextmanager
def _heartbeat(folder: str) -> Iterator[None]:
    """For file systems without locks: the holder keeps changing a file. No clocks need agree."""
    path, done = f"{folder}/.heartbeat", threading.Event()
    if gfile.exists(path):
        seen = read_bytes(path)
        for _ in range(_BEATS_UNTIL_DEAD):
            time.sleep(_SECONDS_BETWEEN_BEATS)
            if gfile.exists(path) and read_bytes(path) != seen:
                raise in_use(folder)

    def beat() -> None:
        while not done.wait(_SECONDS_BETWEEN_BEATS):
            with contextlib.suppress(UserError):  # The job's own writes report a lasting fault.
                write_bytes(path, uuid.uuid4().bytes)

    write_bytes(path, uuid.uuid4().bytes)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        gfile.remove(path)
