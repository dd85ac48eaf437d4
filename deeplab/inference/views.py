"""Multi-scale and flipped inference."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from deeplab.types import DenseOutputs


def average_views(
    forward: Callable[..., DenseOutputs], images: tf.Tensor, scales: Sequence[float], flip: bool
) -> DenseOutputs:
    """Averages class probabilities, heatmaps and offsets over all views of [B, H, W, 3]."""
    views = [(scale, mirrored) for scale in scales for mirrored in (False, True)[: 1 + flip]]
    totals: list[tf.Tensor] = []
    for scale, mirrored in views:
        with tf.control_dependencies(totals):  # One view at a time, to bound memory.
            view = tf.reverse(images, [2]) if mirrored else tf.identity(images)
        outputs = forward(view, zoom=scale)
        maps = [tf.nn.softmax(outputs.semantic_logits)]
        if outputs.offset_map is not None:
            maps += [outputs.center_heatmap, outputs.offset_map * [1.0, -1.0 if mirrored else 1.0]]
        if mirrored:
            maps = [tf.reverse(values, [2]) for values in maps]
        totals = [a + b for a, b in zip(totals, maps, strict=True)] if totals else maps
    probs, *rest = (total / len(views) for total in totals)
    return DenseOutputs(tf.math.log(tf.maximum(probs, 1e-30)), *rest)
