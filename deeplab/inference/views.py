"""Multi-scale and flipped inference."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from deeplab.types import DenseOutputs


def average_views(
    forward: Callable[..., DenseOutputs], images: tf.Tensor, scales: Sequence[float], flip: bool
) -> DenseOutputs:
    """Averages class probabilities and the other maps over all views of [B, H, W, C]."""
    views = [(scale, mirrored) for scale in scales for mirrored in (False, True)[: 1 + flip]]
    totals: dict[str, tf.Tensor] = {}
    for scale, mirrored in views:
        with tf.control_dependencies(list(totals.values())):  # One at a time, to bound memory.
            view = tf.reverse(images, [2]) if mirrored else tf.identity(images)
        outputs = forward(view, zoom=scale)
        outputs = outputs._replace(semantic_logits=tf.nn.softmax(outputs.semantic_logits))
        for name, values in outputs._asdict().items():
            if values is not None:
                if mirrored:
                    values = tf.reverse(values * [1.0, -1.0] if "offset" in name else values, [2])
                totals[name] = totals[name] + values if name in totals else values
    means = DenseOutputs(**{name: total / len(views) for name, total in totals.items()})
    return means._replace(semantic_logits=tf.math.log(tf.maximum(means.semantic_logits, 1e-30)))
