"""From what the user typed to an open weights file."""

import os
import posixpath
import re
import urllib.parse
from importlib import resources
from pathlib import Path

import tensorflow as tf

from deeplab.datasets.files import gfile, read_json
from deeplab.errors import WeightsError, blaming, some_of, suggest
from deeplab.weights import archives, cache, hub
from deeplab.weights.checkpoint import CheckpointFile, checkpoints_in
from deeplab.weights.pytorch import PyTorchFile
from deeplab.weights.tensor_file import ModelCard, SafetensorsFile, TensorFile

PUBLISHED_URL = "https://storage.googleapis.com/gresearch/tf-deeplab/checkpoint/{}.tar.gz"

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".pth.tar")  # In order of preference.


def published_names() -> list[str]:
    return (resources.files(__package__) / "published.txt").read_text("utf-8").split()


def open_weights(source: str) -> TensorFile:
    """Opens any of the sources in docs/weights.md, and fetches it first if need be."""
    source, _, sha256 = source.partition("#sha256=")
    source, sha256 = os.path.expanduser(source), sha256.lower()
    is_web = source.startswith(("http://", "https://"))
    if not is_web and source in published_names() and not gfile.exists(source):
        source, is_web = PUBLISHED_URL.format(source), True
    if is_web:
        with blaming(source.partition("?")[0]):  # The query of a signed address is a secret.
            return _open_path(_fetch_web(source, sha256))
    if source.startswith("hf://"):
        with blaming(source):
            source = hub.fetch_model(source)
    is_checkpoint = _is_checkpoint_part(source) or gfile.exists(f"{source}.index")
    is_file = not is_checkpoint and gfile.exists(source) and not gfile.isdir(source)
    if sha256 and not is_file:
        raise WeightsError(f"{source}: #sha256= needs a single file, such as an archive.")
    if is_file:
        with blaming(source):
            source = _fetch_file(source, sha256)
    return _open_path(source)


def _is_archive(name: str) -> bool:
    return archives.is_archive(name) and not name.lower().endswith(".pth.tar")


def _is_checkpoint_part(path: str) -> re.Match[str] | None:
    return re.search(r"\.(index|data-\d{5}-of-\d{5})$", path)


def _fetch_web(url: str, sha256: str) -> str:
    address = urllib.parse.urlsplit(url)
    name = re.sub(r"[^\w.-]", "_", posixpath.basename(address.path)).lstrip(".") or "weights"

    def fill(folder: Path) -> None:
        cache.download(url, folder / name)
        cache.require_hash(folder / name, sha256)
        if name.endswith(".index"):
            shard = ".data-00000-of-00001"
            data = address._replace(path=address.path.removesuffix(".index") + shard)
            cache.download(data.geturl(), folder / (name.removesuffix(".index") + shard))
        _finish(folder / name, folder, discard=True)

    folder = cache.cached(name, f"{url}#{sha256}", fill)
    return str(folder if _is_archive(name) else folder / name)


def _fetch_file(path: str, sha256: str) -> str:
    """A local path for a file that may be remote, or an archive, or both."""
    name, is_remote = posixpath.basename(path), "://" in path
    if not is_remote and not _is_archive(name):
        cache.require_hash(Path(path), sha256)
        return path

    def fill(folder: Path) -> None:
        local = folder / name if is_remote else Path(path)
        if is_remote:
            try:
                gfile.copy(path, str(local))
            except tf.errors.OpError as error:
                raise WeightsError(f"it could not be copied: {error.message}") from None
        cache.require_hash(local, sha256)
        _finish(local, folder, discard=is_remote)

    stat = gfile.stat(path)
    place = path if is_remote else os.path.abspath(path)
    folder = cache.cached(name, f"{place} {stat.length} {stat.mtime_nsec} {sha256}", fill)
    return str(folder if _is_archive(name) else folder / name)


def _finish(file: Path, folder: Path, *, discard: bool) -> None:
    """Unpacks an archive, and proves that the result opens before the cache keeps it."""
    if _is_archive(file.name):
        archives.unpack(file, folder / "content")
        if discard:
            file.unlink()
    _open_path(str(folder if _is_archive(file.name) else file))


def _open_path(path: str) -> TensorFile:
    if gfile.isdir(path) and not gfile.exists(f"{path}.index"):
        path = _choose_in(path.rstrip("/") or "/")
        if "://" in path and not gfile.exists(f"{path}.index"):
            path = _fetch_file(path, "")
    if part := _is_checkpoint_part(path):
        path = path[: part.start()]
    if gfile.exists(f"{path}.index"):
        return CheckpointFile(path)
    if not gfile.exists(path):
        hint = suggest(path, published_names(), or_else="Give a prefix, folder, file or address.")
        raise WeightsError(f"There are no weights at {path}. {hint}")
    with open(path, "rb") as file:  # Safetensors starts with a length and then JSON.
        is_safetensors = file.read(9)[4:] == b"\0\0\0\0{" or path.endswith(".safetensors")
    weights = SafetensorsFile(path) if is_safetensors else PyTorchFile(path)
    weights.card = _card_beside(path)
    return weights


def _choose_in(folder: str) -> str:
    """The latest checkpoint or the one weights file, in a folder or in the only one below it."""
    while True:
        if checkpoints := checkpoints_in(folder):
            return checkpoints[-1]
        names = [
            n.rstrip("/") for n in gfile.listdir(folder) if not n.startswith((".", "__MACOSX"))
        ]
        by_kind = ([n for n in names if n.lower().endswith(suffix)] for suffix in _FILE_SUFFIXES)
        files = next(filter(None, by_kind), [])
        choices = files or [name for name in names if gfile.isdir(f"{folder}/{name}")]
        if not choices:
            raise WeightsError(f"The folder {folder} holds no checkpoint and no weights file.")
        if len(choices) > 1:
            raise WeightsError(
                f"The folder {folder} holds {some_of(sorted(choices))}. Name the one to load."
            )
        folder = f"{folder}/{choices[0]}"
        if files:
            return folder


def _card_beside(path: str) -> ModelCard:
    """Hub repositories name their weights alike; any other file's neighbours are not its own."""
    folder, name = posixpath.split(path)
    paths = [posixpath.join(folder, file) for file in ("config.json", "preprocessor_config.json")]
    if name not in hub.WEIGHTS_FILES:
        return ModelCard()
    try:
        return ModelCard.parse(*(read_json(file) if gfile.exists(file) else {} for file in paths))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise WeightsError(f"{paths[0]} is not a timm or Hugging Face config: {error}") from None
