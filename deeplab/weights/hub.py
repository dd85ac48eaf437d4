"""Models on the Hugging Face hub."""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence

import huggingface_hub

from deeplab.errors import WeightsError
from deeplab.io import cache

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def fetch_model(source: str) -> str:
    """The weights file of hf://owner/model[@revision][/file], with its configs beside it."""
    parts = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+?))?/?", source)
    if not parts:
        raise WeightsError("write it as hf://owner/model, or hf://owner/model@revision/file.")
    repository, revision, name = parts.groups()
    weights = fetch_file(repository, [name] if name else WEIGHTS_FILES, revision)
    if not name:
        fetch_file(repository, ["config.json"], revision)
        if not repository.startswith("timm/"):  # Without it, ImageNet's statistics are assumed.
            with contextlib.suppress(WeightsError):
                fetch_file(repository, ["preprocessor_config.json"], revision)
    return weights


def fetch_file(repository: str, names: Sequence[str], revision: str | None = None) -> str:
    """The first of `names` that is in the cache, or else on the hub."""
    folder = cache.cache_folder() / "huggingface" if os.environ.get(cache.VARIABLE) else None
    failures = []
    for offline, name in itertools.product((True, False), names):
        try:
            return huggingface_hub.hf_hub_download(
                repository, name, revision=revision, cache_dir=folder, local_files_only=offline
            )
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            failures.append(str(error).strip().partition("\n")[0])
    raise WeightsError(f"{names[0]} could not be downloaded from the hub: {failures[len(names)]}")
