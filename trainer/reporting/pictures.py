"""Pictures of evaluation examples."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Example
from deeplab.inference.predictor import Inference
from deeplab.io.images import write_png
from deeplab.methods.base import Method
from deeplab.visualize.segments import class_colors, draw_segments


def draw_example(
    model: Method, example: Example, result: Inference, labelled: bool
) -> dict[str, np.ndarray]:
    """Colour pictures by name, all at the image's own size."""
    info, prediction = model.info, result.prediction
    colors = class_colors(info)
    pictures = {"image": prediction.image, "semantic_prediction": colors[prediction.maps.semantic]}
    if prediction.is_panoptic:
        pictures["panoptic_prediction"] = draw_segments(prediction.segmentation, info)
    if labelled:
        classes = example.label // info.label_divisor
        wrong = (classes != prediction.maps.semantic) & (classes != info.ignore_label)
        pictures["semantic_label"] = colors[classes]
        pictures["semantic_error"] = np.repeat(np.uint8(255) * wrong[..., None], 3, axis=2)
        if prediction.is_panoptic:
            truth = Segmentation.from_label(example.label, info)
            pictures["panoptic_label"] = draw_segments(truth, info)
    height, width = result.used_size.numpy()
    for name, picture in model.pictures(result.outputs).items():
        unpadded = Image.fromarray(picture[:height, :width])
        pictures[name] = np.asarray(unpadded.resize(example.label.shape[::-1]))
    return pictures


def save_pictures(folder: str, number: int, pictures: Mapping[str, np.ndarray]) -> None:
    for name, picture in pictures.items():
        write_png(f"{folder}/{number:06d}_{name}.png", picture)


def side_by_side(pictures: Mapping[str, np.ndarray], longest_side: int = 512) -> np.ndarray:
    """The photo, the truth if there is one, and the prediction, each no larger than need be."""
    kind = "panoptic" if "panoptic_prediction" in pictures else "semantic"
    panels = [
        Image.fromarray(pictures[name])
        for name in ("image", f"{kind}_label", f"{kind}_prediction")
        if name in pictures
    ]
    for panel in panels:
        panel.thumbnail((longest_side, longest_side))
    return np.concatenate([np.asarray(panel) for panel in panels], axis=1)
