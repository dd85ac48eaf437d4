"""Models on the Hugging Face hub."""

import os
import re
from collections.abc import Sequence

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from deeplab.errors import WeightsError
from deeplab.io import cache

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def fetch_model(source: str) -> str:
    """The weights file of hf://owner/model[@revision][/file], with its configs beside it."""
    parts = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+?))?/?", source)
    if not parts:
        raise WeightsError("write it as hf://owner/model, or hf://owner/model@revision/file.")
    repository, revision, name = parts.groups()
    names = [name] if name else WEIGHTS_FILES
    if not (weights := fetch_file(repository, names, revision)):
        raise WeightsError(f"the model has no {' or '.join(names)}. Name its file after a slash.")
    if not name or name in WEIGHTS_FILES:
        # They say how the weights expect their input. timm has it all in the first.
        fetch_file(repository, ["config.json"], revision)
        if not repository.startswith("timm/"):
            fetch_file(repository, ["preprocessor_config.json"], revision)
    return weights


def fetch_file(repository: str, names: Sequence[str], revision: str | None = None) -> str | None:
    """The first of `names` that is in the cache, or else on the hub.

    None only if the hub has said that it has none of them.
    """
    folder = cache.cache_folder() / "huggingface" if os.environ.get(cache.VARIABLE) else None
    known = {
        n: huggingface_hub.try_to_load_from_cache(repository, n, folder, revision) for n in names
    }
    if cached := next((path for path in known.values() if isinstance(path, str)), None):
        return cached
    for name in (name for name in names if known[name] is None):  # The cache notes absences too.
        try:
            return huggingface_hub.hf_hub_download(
                repository, name, revision=revision, cache_dir=folder
            )
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            is_offline = isinstance(error, LocalEntryNotFoundError)
            if is_offline or not isinstance(error, EntryNotFoundError):
                cause = str(error.__cause__ if is_offline and error.__cause__ else error).strip()
                raise WeightsError(
                    f"{name} could not be downloaded from the hub: {cause.partition(chr(10))[0]}\n"
                    f"Try again. Or bring {name} and the .json files from "
                    f"https://huggingface.co/{repository}/tree/{revision or 'main'}, put them into "
                    f"a folder, and name that folder in place of hf://{repository}."
                ) from None
    return None
