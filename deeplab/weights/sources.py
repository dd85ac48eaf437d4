"""From what the user typed to an open weights file."""

import os
import posixpath
import re
import urllib.parse
from importlib import resources
from pathlib import Path

from deeplab.errors import DataError, WeightsError, error_context, some_of, suggest
from deeplab.io import archives, cache, placeholders, web
from deeplab.io.files import download, exists, is_folder, read_json, status_of_file
from deeplab.io.folders import list_folder
from deeplab.weights import hub
from deeplab.weights.checkpoint import CheckpointFile, checkpoints_in
from deeplab.weights.pytorch import PyTorchFile
from deeplab.weights.tensor_file import ModelCard, SafetensorsFile, TensorFile

PUBLISHED_URL = "https://storage.googleapis.com/gresearch/tf-deeplab/checkpoint/{}.tar.gz"

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".pth.tar")  # In order of preference.


def published_names() -> list[str]:
    return (resources.files(__package__) / "published.txt").read_text("utf-8").split()


def open_weights(source: str) -> TensorFile:
    """Opens any of the sources in docs/weights.md, and fetches it first if need be."""
    try:
        return _open_source(source)
    except DataError as error:
        raise WeightsError(str(error)) from None


def _open_source(source: str) -> TensorFile:
    if source in published_names() and not exists(source):
        source = PUBLISHED_URL.format(source)
    if web.is_url(placeholders.fill(source)):
        with error_context(source.partition("?")[0]):
            return _open_path(_fetch_web(source))
    source, _, sha256 = source.partition("#sha256=")
    source, sha256 = os.path.expanduser(source), sha256.lower()
    if source.startswith("hf://"):
        with error_context(source):
            source = hub.fetch_model(source)
    is_checkpoint = _is_checkpoint_part(source) or exists(f"{source}.index")
    is_file = not is_checkpoint and exists(source) and not is_folder(source)
    if sha256 and not is_file:
        raise WeightsError(f"{source}: #sha256= needs a single file, such as an archive.")
    if is_file:
        with error_context(source):
            source = _fetch_file(source, sha256)
    return _open_path(source)


def _is_archive(name: str) -> bool:
    return archives.is_archive(name) and not name.lower().endswith(".pth.tar")


def _is_checkpoint_part(path: str) -> re.Match[str] | None:
    return re.search(r"\.(index|data-\d{5}-of-\d{5})$", path)


def _fetch_web(source: str) -> str:
    url, _, sha256 = placeholders.fill(source).partition("#sha256=")
    address, sha256 = urllib.parse.urlsplit(url), sha256.lower()
    name = re.sub(r"[^\w.-]", "_", posixpath.basename(address.path)).lstrip(".")
    if not name or name not in source:  # Part of it is from the environment, and may be secret.
        suffixes = (*_FILE_SUFFIXES, *archives.SUFFIXES, ".index")
        name = "weights" + next((s for s in suffixes if name.lower().endswith(s)), "")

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
            download(path, str(local))
        cache.require_hash(local, sha256)
        _finish(local, folder, discard=is_remote)

    status = status_of_file(path)
    place = path if is_remote else os.path.abspath(path)
    folder = cache.cached(name, f"{place} {status.size} {status.modified} {sha256}", fill)
    return str(folder if _is_archive(name) else folder / name)


def _finish(file: Path, folder: Path, *, discard: bool) -> None:
    """Unpacks an archive, and proves that the result opens before the cache keeps it."""
    if _is_archive(file.name):
        archives.unpack(file, folder / "content")
        if discard:
            file.unlink()
    _open_path(str(folder if _is_archive(file.name) else file))


def _open_path(path: str) -> TensorFile:
    if is_folder(path) and not exists(f"{path}.index"):
        path = _choose_in(path.rstrip("/") or "/")
        if "://" in path and not exists(f"{path}.index"):
            path = _fetch_file(path, "")
    if part := _is_checkpoint_part(path):
        path = path[: part.start()]
    if exists(f"{path}.index"):
        return CheckpointFile(path)
    if not exists(path):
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
        names = list_folder(folder)
        by_kind = ([n for n in names if n.lower().endswith(suffix)] for suffix in _FILE_SUFFIXES)
        files = next(filter(None, by_kind), [])
        choices = files or [name for name in names if is_folder(f"{folder}/{name}")]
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
        return ModelCard.parse(*(read_json(file) if exists(file) else {} for file in paths))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise WeightsError(f"{paths[0]} is not a timm or Hugging Face config: {error}") from None
