"""Times each stage at ten times the instances, pixels and images.

python benchmarks/growth.py
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from benchmarks.speed.timing import measure
from benchmarks.speed.workloads import CITYSCAPES, street_scene
from deeplab.datasets.segmentation import Segmentation
from deeplab.metrics.average_precision import AveragePrecision
from deeplab.metrics.overlap import Overlap
from deeplab.metrics.panoptic_quality import PanopticQuality
from deeplab.pipeline.targets import Instances, TargetOptions, center_targets
from deeplab.postprocess.centers import CenterGrouping

SIZE, INSTANCES, IMAGES = (325, 649), 20, 20


def stages(size: tuple[int, int], instances: int, images: int) -> dict[str, Callable[[], object]]:
    scene = street_scene(size, instances)
    names = ("semantic_logits", "center_heatmap", "offset_map")
    logits, heatmap, offsets = (tf.constant(scene[name]) for name in names)
    labels = tf.constant(scene["truth"][None])
    group = tf.function(CenterGrouping(CITYSCAPES).__call__, jit_compile=True, autograph=False)

    @tf.function(autograph=False)
    def targets(labels: tf.Tensor) -> object:
        return center_targets(Instances(labels, CITYSCAPES), TargetOptions())

    def score() -> object:
        quality, precision = PanopticQuality(CITYSCAPES), AveragePrecision(CITYSCAPES)
        for image in range(images):
            pair = (Segmentation.from_label(scene[k], CITYSCAPES) for k in ("truth", "prediction"))
            quality.update(overlap := Overlap.between(*pair))
            precision.update(overlap, np.linspace(0, 1, len(overlap.prediction.ids)), image)
        return quality.result(), precision.result()

    return {
        "targets": lambda: [targets(labels) and None for _ in range(images)],
        "postprocess": lambda: [group(logits, heatmap, offsets) and None for _ in range(images)],
        "PQ and AP": score,
    }


def main() -> None:
    cases = {
        "base": (SIZE, INSTANCES, IMAGES),
        "instances": (SIZE, 10 * INSTANCES, IMAGES),
        "pixels": ((1025, 2049), INSTANCES, IMAGES),
        "images": (SIZE, INSTANCES, 10 * IMAGES),
    }
    times = {
        case: {name: statistics.median(measure(work)) for name, work in stages(*sizes).items()}
        for case, sizes in cases.items()
    }
    for stage, seconds in times.pop("base").items():
        factors = (f"10 x {case}: {own[stage] / seconds:.1f} x" for case, own in times.items())
        print(f"{stage:<12}{seconds / IMAGES * 1e3:6.1f} ms an image;", "; ".join(factors))


if __name__ == "__main__":
    main()
