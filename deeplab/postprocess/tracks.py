"""Gives the instances of a frame the numbers of their tracks. The state is passed in and out."""

from typing import NamedTuple, Self

import tensorflow as tf

from deeplab.types import LabelMaps

_FRAMES_TO_FORGET = 7


class Things:
    """The N instances of one frame, in reading order."""

    def __init__(self, maps: LabelMaps) -> None:
        self._shape = tf.shape(maps.instance)
        self.pixels = tf.cast(tf.where(maps.instance), tf.int32)  # [P, 2], as (y, x)
        classes, numbers = (tf.gather_nd(m, self.pixels) for m in (maps.category, maps.instance))
        keys, self.rows = tf.unique(tf.cast(classes, tf.int64) * 2**32 + tf.cast(numbers, tf.int64))
        self.count, self.classes = tf.size(keys), tf.cast(keys // 2**32, tf.int32)
        self.areas = tf.math.unsorted_segment_sum(tf.ones_like(self.rows), self.rows, self.count)

    def centers(self) -> tf.Tensor:
        """int32 [N, 2] centres of mass."""
        means = tf.math.unsorted_segment_mean(
            tf.cast(self.pixels, tf.float64), self.rows, self.count
        )
        return tf.cast(tf.round(means), tf.int32)

    def box_areas(self) -> tf.Tensor:
        last = tf.math.unsorted_segment_max(self.pixels, self.rows, self.count)
        spans = last - tf.math.unsorted_segment_min(self.pixels, self.rows, self.count)
        return spans[:, 0] * spans[:, 1]

    def first_pixels(self) -> tf.Tensor:
        firsts = tf.math.unsorted_segment_min(tf.range(tf.size(self.rows)), self.rows, self.count)
        return tf.gather(self.pixels, firsts)

    def paint(self, values: tf.Tensor) -> tf.Tensor:
        """An [H, W] map with each instance's entry of `values`, and 0 elsewhere."""
        painted = tf.zeros(self._shape, values.dtype)
        return tf.tensor_scatter_nd_update(painted, self.pixels, tf.gather(values, self.rows))


class Tracks(NamedTuple):
    """The T tracks that a frame may continue. All is int32."""

    centers: tf.Tensor  # [T, 2], where each was last seen
    classes: tf.Tensor
    numbers: tf.Tensor
    reach: tf.Tensor  # The squared distance within which a centre is taken to be this one.
    ages: tf.Tensor  # 1 if seen in the last frame
    next_number: tf.Tensor  # A scalar.

    @classmethod
    def none(cls) -> Self:
        empty = tf.zeros([0], tf.int32)
        return cls(tf.zeros([0, 2], tf.int32), empty, empty, empty, empty, tf.constant(1))


def follow_centers(things: Things, motion: tf.Tensor, tracks: Tracks) -> tuple[tf.Tensor, Tracks]:
    """Motion-DeepLab's tracking (arXiv:2102.11859): the [N] track numbers, and the new tracks.

    In turn, each instance takes the free track of its class that is nearest to where [H, W, 2]
    `motion` says that it came from, if that is within the track's reach.
    """
    centers = things.centers()
    origins = tf.cast(centers, tf.float32) + tf.gather_nd(motion, centers)
    gaps = tf.reduce_sum(tf.square(origins[:, None] - tf.cast(tracks.centers, tf.float32)), -1)
    gaps = tf.where(things.classes[:, None] == tracks.classes, gaps, float("inf"))
    # A last column that nothing reaches stands for "no track", and spares an argmin of nothing.
    gaps = tf.pad(gaps, [[0, 0], [0, 1]], constant_values=float("inf"))
    reach = tf.cast(tf.pad(tracks.reach, [[0, 1]]), tf.float32)
    columns = tf.range(tf.size(reach))

    def claim(row: tf.Tensor, owners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        free = tf.where(owners < 0, gaps[row], float("inf"))
        nearest = tf.argmin(free, output_type=tf.int32)
        return row + 1, tf.where((columns == nearest) & (free < reach), row, owners)

    start = (tf.constant(0), tf.fill(tf.shape(columns), -1))
    owners = tf.while_loop(lambda row, _: row < things.count, claim, start)[1][:-1]
    inherited = tf.math.unsorted_segment_sum(tracks.numbers, owners, things.count)
    numbers, next_number = _number_the_rest(inherited, tracks.next_number)

    waiting = (owners < 0) & (tracks.ages + 1 < _FRAMES_TO_FORGET)
    seen = (centers, things.classes, numbers, things.box_areas(), tf.zeros_like(numbers))
    *kept, ages = (
        tf.concat([new, tf.boolean_mask(old, waiting)], axis=0)
        for new, old in zip(seen, tracks, strict=False)
    )
    return numbers, Tracks._make([*kept, ages + 1, next_number])


def stitch(things: Things, guesses: tf.Tensor, tracks: Tracks) -> tuple[tf.Tensor, tf.Tensor]:
    """ViP-DeepLab's tracking (arXiv:2012.05258): the [N] track numbers, and the next free one.

    `guesses` has a row of `tracks`, or -1, for each pixel of the [H, W] frame. An instance
    continues a track of its class if each has its highest IoU with the other.
    """
    count = tf.size(tracks.numbers)
    guessed_areas = tf.math.unsorted_segment_sum(tf.ones_like(guesses), guesses, count)
    columns = tf.gather_nd(guesses, things.pixels)
    cells = tf.where(columns >= 0, things.rows * count + columns, -1)
    shared = tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, things.count * count)
    shared = tf.reshape(shared, [things.count, count])
    shared = tf.where(things.classes[:, None] == tracks.classes, shared, 0)
    # A row and a column of zeros spare an argmax of nothing.
    ious = tf.pad(shared / (things.areas[:, None] + guessed_areas - shared), [[0, 1], [0, 1]])
    best_track = tf.argmax(ious, axis=1, output_type=tf.int32)[:-1]
    best_thing = tf.gather(tf.argmax(ious, axis=0, output_type=tf.int32), best_track)
    is_mutual = (best_thing == tf.range(things.count)) & (tf.reduce_max(ious, axis=1)[:-1] > 0)
    inherited = tf.where(is_mutual, tf.gather(tf.pad(tracks.numbers, [[0, 1]]), best_track), 0)
    return _number_the_rest(inherited, tracks.next_number)


def _number_the_rest(inherited: tf.Tensor, next_number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    is_new = tf.cast(inherited == 0, tf.int32)
    numbers = inherited + is_new * (next_number + tf.cumsum(is_new, exclusive=True))
    return numbers, next_number + tf.reduce_sum(is_new)
