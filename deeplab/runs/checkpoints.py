"""A folder's checkpoints. Whenever the process is killed, each is either whole or absent.

A checkpoint exists once its index does. So the index arrives last, and goes first.
"""

import contextlib
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterator

import tensorflow as tf
from google.protobuf import text_format

from deeplab.errors import StorageError
from deeplab.io import files
from deeplab.io.storage import as_os_errors, is_remote
from deeplab.weights.checkpoint import checkpoints_in

DAMAGED_FOLDER = "damaged"
_DRAFT_FOLDER = ".partial"
_PART = re.compile(r"(ckpt-\d+)\.(index|data-\d+-of-\d+)")


def save(
    folder: str, checkpoint: tf.train.Checkpoint, step: int, *, keep: int, replaces: int = 0
) -> None:
    """Then deletes the checkpoint of step `replaces`, and all but the last `keep`.

    It goes by the files that are there, so a run that was moved or copied prunes only itself.
    """
    name = f"ckpt-{step}"

    def write(draft: str) -> None:
        with as_os_errors():
            checkpoint.write(f"{draft}/{name}")

    with _draft_folder(folder) as draft:
        files.attempt(f"{folder}/{name}", "written", lambda: write(draft))
        parts = _parts(draft, [name])
        for part in parts:  # A preempted machine loses its page cache, and older ones are to go.
            files.flush(f"{draft}/{part}")
        files.make_folder(folder)
        _remove(folder, [name])
        for part in reversed(parts):
            files.move(f"{draft}/{part}", f"{folder}/{part}")
        files.flush(folder)
    names = map(posixpath.basename, checkpoints_in(folder))
    others = [other for other in names if other != name and _PART.fullmatch(f"{other}.index")]
    candidates = [other for other in others if not replaces or other != f"ckpt-{replaces}"]
    kept = [*candidates[max(len(candidates) + 1 - keep, 0) :], name]
    state = tf.compat.v1.train.generate_checkpoint_state_proto("", name, kept)
    files.write_bytes(f"{folder}/checkpoint", text_format.MessageToString(state).encode())
    _remove(folder, set(others) - set(kept))


def step_of(prefix: str) -> int:
    return int(re.findall(r"\d+", f"0 {posixpath.basename(prefix)}")[-1])


def set_aside(prefix: str) -> None:
    """Moves a damaged checkpoint to where it neither counts as the latest nor gets pruned."""
    folder, name = posixpath.split(prefix)
    files.make_folder(f"{folder}/{DAMAGED_FOLDER}")
    for part in _parts(folder, [name]):
        files.move(f"{folder}/{part}", f"{folder}/{DAMAGED_FOLDER}/{part}")


def remove_leftovers(folder: str) -> None:
    """Deletes what a killed process had half written or half deleted."""
    names = files.list_names(folder)  # Once, so that an index and its data are seen together.
    for name in names:
        is_orphan = (part := _PART.fullmatch(name)) and f"{part[1]}.index" not in names
        if is_orphan or name == _DRAFT_FOLDER or files.DRAFT_NAME.fullmatch(name):
            files.remove(f"{folder}/{name}")


@contextlib.contextmanager
def _draft_folder(folder: str) -> Iterator[str]:
    """On the same disk, from which a file moves at once. For a bucket, on this machine."""
    draft = (
        tempfile.mkdtemp(prefix="deeplab-") if is_remote(folder) else f"{folder}/{_DRAFT_FOLDER}"
    )
    try:
        yield draft
    finally:
        with contextlib.suppress(StorageError):  # The next start removes it.
            files.remove(draft)


def _parts(folder: str, names: Collection[str]) -> list[str]:
    """The files of these checkpoints, indices first."""
    matches = filter(None, map(_PART.fullmatch, files.list_names(folder) if names else []))
    parts = [match[0] for match in matches if match[1] in names]
    return sorted(parts, key=lambda part: not part.endswith(".index"))


def _remove(folder: str, names: Collection[str]) -> None:
    for part in _parts(folder, names):
        files.remove(f"{folder}/{part}")
