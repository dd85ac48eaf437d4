"""A folder's checkpoints. Whenever the process is killed, each is either whole or absent.

A checkpoint exists once its index does. So the index arrives last, and goes first.
"""

import os
import posixpath
import re
from collections.abc import Collection

import tensorflow as tf
from google.protobuf import text_format

from deeplab.datasets.files import DRAFT_NAME, gfile, write_bytes, writing
from deeplab.weights.checkpoint import checkpoints_in

DAMAGED_FOLDER = "damaged"
_DRAFT_FOLDER = ".partial"
_PART = re.compile(r"(ckpt-\d+)\.(index|data-\d+-of-\d+)")


def save(folder: str, checkpoint: tf.train.Checkpoint, step: int, *, keep: int) -> None:
    """Goes by the files that are there, so a run that was moved or copied prunes only itself."""
    name, draft = f"ckpt-{step}", f"{folder}/{_DRAFT_FOLDER}"
    with writing(f"{folder}/{name}"):
        try:
            checkpoint.write(f"{draft}/{name}")
            for part in _parts(draft, [name]):
                _flush_to_disk(f"{draft}/{part}")
            _remove(folder, [name])
            for part in reversed(_parts(draft, [name])):
                gfile.rename(f"{draft}/{part}", f"{folder}/{part}", overwrite=True)
            _flush_to_disk(folder)
        finally:
            if gfile.exists(draft):
                gfile.rmtree(draft)
        others = [other for other in _names(folder) if other != name]
        kept = [*others[max(len(others) + 1 - keep, 0) :], name]
        state = tf.compat.v1.train.generate_checkpoint_state_proto("", name, kept)
        write_bytes(f"{folder}/checkpoint", text_format.MessageToString(state).encode())
        _remove(folder, [other for other in others if other not in kept])


def set_aside(prefix: str) -> None:
    """Moves a damaged checkpoint to where it neither counts as the latest nor gets pruned."""
    folder, name = posixpath.split(prefix)
    with writing(f"{folder}/{DAMAGED_FOLDER}"):
        gfile.makedirs(f"{folder}/{DAMAGED_FOLDER}")
        for part in _parts(folder, [name]):
            gfile.rename(f"{folder}/{part}", f"{folder}/{DAMAGED_FOLDER}/{part}", overwrite=True)


def remove_leftovers(folder: str) -> None:
    """Deletes what a killed process had half written or half deleted."""
    whole = _names(folder)
    with writing(folder):
        for name in gfile.listdir(folder) if gfile.isdir(folder) else []:
            part = _PART.fullmatch(name)
            if name.rstrip("/") == _DRAFT_FOLDER:
                gfile.rmtree(f"{folder}/{name}")
            elif DRAFT_NAME.fullmatch(name) or (part and part[1] not in whole):
                gfile.remove(f"{folder}/{name}")


def _names(folder: str) -> list[str]:
    names = map(posixpath.basename, checkpoints_in(folder))
    return [name for name in names if _PART.fullmatch(f"{name}.index")]


def _parts(folder: str, names: Collection[str]) -> list[str]:
    """The files of these checkpoints, indices first."""
    matches = filter(None, map(_PART.fullmatch, gfile.listdir(folder)))
    parts = [match[0] for match in matches if match[1] in names]
    return sorted(parts, key=lambda part: not part.endswith(".index"))


def _remove(folder: str, names: Collection[str]) -> None:
    for part in _parts(folder, names):
        gfile.remove(f"{folder}/{part}")


def _flush_to_disk(path: str) -> None:
    """A preempted machine loses its page cache, and older checkpoints are about to go."""
    if "://" not in path and os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
