"""Panoptic quality of one COCO panoptic file against another."""

from deeplab.datasets.coco_panoptic import PanopticFile
from deeplab.datasets.info import DatasetInfo, default_ignore_label
from deeplab.errors import DataError, some_of
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality


def score_files(truth_path: str, predictions_path: str) -> PanopticQuality:
    """Pairs images by id. Predictions for images that the truth lacks are passed over."""
    truth, predictions = PanopticFile.read(truth_path), PanopticFile.read(predictions_path)
    if not truth.categories:
        raise DataError(f"{truth_path} has no categories. Were the two files swapped?")
    info = DatasetInfo(truth.categories, default_ignore_label(len(truth.categories)))
    annotated = [entry for entry in truth.entries if entry.png]
    predicted = {entry.image_id: entry for entry in predictions.entries if entry.png}
    if not annotated:
        raise DataError(f"{truth_path} has no annotations to score against.")
    if missing := [entry.image_id for entry in annotated if entry.image_id not in predicted]:
        raise DataError(f"{predictions_path} has no prediction for image id {some_of(missing)}.")

    readers = [(file, file.find_pngs(), file.classes_in(info)) for file in (truth, predictions)]
    metric = PanopticQuality(info)
    for entry in annotated:
        pair = (entry, predicted[entry.image_id])
        true, guess = (
            file.segmentation(member, folder, classes)
            for (file, folder, classes), member in zip(readers, pair, strict=True)
        )
        if true.pixels.shape != guess.pixels.shape:
            raise DataError(
                f"{predictions_path}: {pair[1].png} is {guess.pixels.shape}, but the truth is "
                f"{true.pixels.shape}. Predict at each photo's own size."
            )
        metric.update(Overlap.between(true, guess))
    return metric
