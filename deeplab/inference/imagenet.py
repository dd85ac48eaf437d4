"""The names of a classifier's classes, and folders that are named after them."""

import importlib.metadata
from collections.abc import Sequence
from pathlib import Path

from deeplab.errors import DataError, WeightsError, suggest
from deeplab.io.files import read_json
from deeplab.weights import hub
from deeplab.weights.tensor_file import ModelCard


def wordnet_ids() -> list[str]:
    """n01440764 and so on, from a table that TensorFlow Datasets ships."""
    package = importlib.metadata.distribution("tensorflow-datasets")
    table = package.locate_file("tensorflow_datasets/datasets/imagenet2012/labels.txt")
    return Path(str(table)).read_text().split()


def class_names(card: ModelCard, count: int) -> Sequence[str]:
    """The model's own names, else ImageNet's; WordNet ids if those cannot be downloaded."""
    if len(card.class_names) == count:
        return card.class_names
    if count != 1000:
        return [f"class {number}" for number in range(count)]
    try:
        path = hub.fetch_file("microsoft/resnet-50", ["config.json"])
    except WeightsError:
        path = None
    return ModelCard.parse(read_json(path), {}).class_names if path else wordnet_ids()


def class_of_folder(folder: str, names: Sequence[str]) -> int:
    """A folder goes by its class's WordNet id, number, whole name, or one of its synonyms."""
    wanted = folder.replace("_", " ").casefold()
    ids = wordnet_ids() if len(names) == 1000 else [""] * len(names)
    synonyms = [name.casefold().split(", ") for name in names]
    exact = [n for n, name in enumerate(names) if wanted in (ids[n], str(n), name.casefold())]
    matches = exact or [n for n, words in enumerate(synonyms) if wanted in words]
    if len(matches) == 1:
        return matches[0]
    problem = f"could be any of the classes {matches}" if matches else "is not a class"
    advice = "Name it by the class's number or WordNet id."
    hint = advice if matches else suggest(wanted, [words[0] for words in synonyms], advice)
    raise DataError(f"The folder {folder!r} {problem}. {hint}")
