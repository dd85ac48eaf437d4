"""Top classes of photos, and accuracy over a folder of class folders."""

from collections.abc import Sequence

import numpy as np

from deeplab.datasets.bands import Bands
from deeplab.datasets.layout import list_folder
from deeplab.errors import DataError, error_context
from deeplab.inference.classifier import Classifier
from deeplab.inference.imagenet import class_names, class_of_folder
from deeplab.io.files import is_folder
from deeplab.io.images import PHOTO_SUFFIXES
from deeplab.io.photos import read_photo
from trainer.reporting.tables import percent
from trainer.reporting.terminal import Terminal

_BATCH_SIZE = 16


def classify(weights: str, inputs: Sequence[str]) -> None:
    terminal, classifier = Terminal(), Classifier(weights)
    terminal.say(f"Backbone: {classifier.backbone.variant}\n{classifier.report}")
    names = class_names(classifier.card, classifier.num_classes)
    for path in inputs:
        if path.startswith(("http://", "https://")) or not is_folder(path):
            _show_top_five(classifier, path, names, terminal)
        elif photos := _photos_in(path):
            for photo in photos:
                _show_top_five(classifier, photo, names, terminal)
        else:
            _show_accuracy(classifier, path.rstrip("/"), names, terminal)


def _photos_in(folder: str) -> list[str]:
    names = (name for name in list_folder(folder) if not name.startswith("."))
    return [f"{folder}/{name}" for name in names if name.lower().endswith(PHOTO_SUFFIXES)]


def _logits(classifier: Classifier, paths: Sequence[str]) -> np.ndarray:
    return classifier.logits(np.stack([classifier.prepare(_colors_of(path)) for path in paths]))


def _show_top_five(
    classifier: Classifier, path: str, names: Sequence[str], terminal: Terminal
) -> None:
    (logits,) = _logits(classifier, [path])
    probs = np.exp(logits - np.logaddexp.reduce(logits))
    rows = (f"  {percent(probs[n]):>5}%  {names[n]}" for n in np.argsort(-probs)[:5])
    terminal.say("\n".join([path, *rows]))


def _show_accuracy(
    classifier: Classifier, root: str, names: Sequence[str], terminal: Terminal
) -> None:
    examples = []
    for folder in list_folder(root):
        if not folder.startswith(".") and (photos := _photos_in(f"{root}/{folder}")):
            number = class_of_folder(folder, names)
            examples += [(photo, number) for photo in photos]
    if not examples:
        raise DataError(f"{root} holds no photos, and no folders of photos.")
    ranks: list[int] = []
    with terminal.progress("Classifying", len(examples), quiet_start=True) as advance:
        for start in range(0, len(examples), _BATCH_SIZE):
            paths, classes = zip(*examples[start : start + _BATCH_SIZE], strict=True)
            order = np.argsort(-_logits(classifier, paths), axis=1)
            ranks += np.argmax(order == np.array(classes)[:, None], axis=1).tolist()
            advance(len(ranks), "")
    top = ", ".join(f"top-{k} {percent(float(np.mean(np.less(ranks, k))))}%" for k in (1, 5))
    terminal.say(f"{root}: {len(ranks):,} images, {top}")


def _colors_of(path: str) -> np.ndarray:
    pixels = read_photo(path)
    with error_context(path):
        return Bands()(pixels)
