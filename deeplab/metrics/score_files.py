"""Panoptic quality of one COCO panoptic file against another."""

import posixpath

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.coco_panoptic import CocoPanoptic, Entry
from deeplab.datasets.info import DatasetInfo
from deeplab.errors import DataError, some_of
from deeplab.io.files import read_json
from deeplab.io.folders import fold
from deeplab.io.parallel import map_in_order
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality


def score_files(truth_path: str, predictions_path: str) -> PanopticQuality:
    """Predictions for images that the truth lacks are passed over."""
    truth, guesses = (CocoPanoptic(p, read_json(p)) for p in (truth_path, predictions_path))
    if not truth.declared:
        raise DataError(f"{truth_path} has no categories. Were the two files swapped?")
    info = DatasetInfo.of(truth.declared)
    true_classes, guessed_classes = (ClassMap(file.declared, info) for file in (truth, guesses))
    metric = PanopticQuality(info)

    def compare(pair: tuple[int, int]) -> Overlap:
        true_index, guess_index = pair
        true = truth.segmentation(true_index, true_classes)
        guess = guesses.segmentation(guess_index, guessed_classes)
        if true.pixels.shape != guess.pixels.shape:
            raise DataError(
                f"{predictions_path}: {guesses.entries[guess_index].png} is {guess.pixels.shape}, "
                f"but the truth is {true.pixels.shape}. Predict at each photo's own size."
            )
        return Overlap.between(true, guess)

    for overlap in map_in_order(compare, _pair_images(truth, guesses)):
        metric.update(overlap)
    return metric


def _pair_images(truth: CocoPanoptic, guesses: CocoPanoptic) -> list[tuple[int, int]]:
    """By the photo's name where that pairs them all, else by image id.

    A prediction on a folder of photos cannot know the ids that the truth gives them.
    """
    annotated = {n: entry for n, entry in enumerate(truth.entries) if entry.png}
    if not annotated:
        raise DataError(f"{truth.path} has no annotations to score against.")
    predicted = {n: entry for n, entry in enumerate(guesses.entries) if entry.png}
    for depth in (None, -1):  # The whole path, then the base name.
        wanted, offered = (
            {tuple((entry.photo or "").split("/")[depth:]): n for n, entry in entries.items()}
            for entries in (annotated, predicted)
        )
        are_distinct = (len(wanted), len(offered)) == (len(annotated), len(predicted))
        if are_distinct and ("",) not in wanted and wanted.keys() <= offered.keys():
            return [(n, offered[name]) for name, n in wanted.items()]
    by_id = {entry.image_id: n for n, entry in predicted.items()}

    def is_predicted(entry: Entry) -> bool:
        if entry.image_id not in by_id:
            return False
        photo = predicted[by_id[entry.image_id]].photo
        return not (photo and entry.photo) or _stem(photo).startswith(_stem(entry.photo))

    if missing := [e.photo or e.image_id for e in annotated.values() if not is_predicted(e)]:
        raise DataError(f"{guesses.path} has no prediction for image {some_of(missing)}.")
    return [(n, by_id[entry.image_id]) for n, entry in annotated.items()]


def _stem(photo: str) -> str:
    return posixpath.splitext(posixpath.basename(fold(photo)))[0]
