"""Connected components, in operations that every runtime has."""

import tensorflow as tf


def connected_regions(values: tf.Tensor) -> tf.Tensor:
    """For each pixel of an int32 [H, W] map, the flat index of its region's first pixel.

    A region is the pixels of one value that are linked side by side. Labels spread along whole
    rows and columns at once, so a round is needed for each bend of a shape, not for each pixel.
    """
    size = values.shape.num_elements()
    directions = [_runs(values), tf.transpose(_runs(tf.transpose(values)))]

    def spread(labels: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        least = labels
        for runs in directions:
            least = tf.gather(tf.math.unsorted_segment_min(least, runs, size), runs)
        least = tf.gather(tf.reshape(least, [-1]), least)  # What the first pixel has learnt since.
        return least, tf.reduce_max(labels - least) > 0

    start = tf.reshape(tf.range(size), values.shape), tf.constant(value=True)
    return tf.while_loop(lambda _, has_changed: has_changed, spread, start)[0]


def _runs(values: tf.Tensor) -> tf.Tensor:
    """Numbers the stretches of equal values in each row, from 0."""
    changes = tf.cast(values[:, 1:] != values[:, :-1], tf.int32)
    starts = tf.pad(changes, [(0, 0), (1, 0)], constant_values=1)
    return tf.reshape(tf.cumsum(tf.reshape(starts, [-1])) - 1, values.shape)
