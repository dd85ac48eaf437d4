"""The loss of Mask2Former (arXiv:2112.01527), which compares masks only at drawn points."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from deeplab.losses.pixel import cross_entropy
from deeplab.losses.segments import flatten
from deeplab.ops.matching import match
from deeplab.ops.randomness import uniform
from deeplab.types import Size

TERMS = ("class_loss", "mask_loss", "dice_loss")
# An image has few of the segments that there is room for. They are taken in groups that end at
# these numbers, and a group that no image reaches costs nothing.
_GROUP_ENDS = (8, 16, 32, 64)


class PointTargets(NamedTuple):
    """An image's segments come first among the M."""

    segment: tf.Tensor  # int32 [B, H, W]; -1 on void and crowds
    classes: tf.Tensor  # int32 [B, M]
    present: tf.Tensor  # bool [B, M]
    overflowed: tf.Tensor  # bool [B]: whether some things were made void for want of ids


class _Corners(NamedTuple):
    """The four pixels around each point, as [..., 4, P]. Beyond its edges a map is zero."""

    pixels: tf.Tensor  # In reading order.
    weights: tf.Tensor

    @classmethod
    def around(cls, points: tf.Tensor, size: Size) -> Self:
        """`points` are [..., 2, P]: y and x, from 0 to 1."""

        def along(axis: int) -> tuple[tf.Tensor, tf.Tensor]:
            exact = points[..., axis : axis + 1, :] * size[axis] - 0.5
            near = tf.floor(exact) + tf.constant([[0.0], [1.0]])
            inside = tf.clip_by_value(near, 0, size[axis] - 1)
            return tf.cast(inside, tf.int32), tf.where(near == inside, 1 - abs(exact - near), 0.0)

        (rows, row_weights), (columns, column_weights) = along(0), along(1)
        pixels = [rows[..., n : n + 1, :] * size[1] + columns for n in (0, 1)]
        weights = [row_weights[..., n : n + 1, :] * column_weights for n in (0, 1)]
        return cls(tf.concat(pixels, axis=-2), tf.concat(weights, axis=-2))

    def blend(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values * self.weights, axis=-2)


@dataclasses.dataclass(frozen=True)
class PointLoss:
    """Each block's queries are matched by themselves. A term is a mean over the global batch."""

    class_weight: float = 2.0
    mask_weight: float = 5.0
    dice_weight: float = 5.0
    no_object_weight: float = 0.1
    points: int = 12544
    uncertain_share: float = 0.75
    oversampling: float = 3.0

    def __call__(
        self, targets: PointTargets, layers: Sequence[tuple[tf.Tensor, tf.Tensor]]
    ) -> list[tf.Tensor]:
        """The `TERMS`, as [B], of each layer's [B, h, w, Q] mask logits and its class logits."""
        costs = [self._costs(targets, *logits, salt=3 * n) for n, logits in enumerate(layers)]
        matches = match(tf.concat(costs, 0), tf.tile(targets.present, [len(layers), 1]))
        matches = tf.reshape(matches, [len(layers), *targets.present.shape])
        queries, segments = layers[0][1].shape[1], _count(targets.present)
        images = segments.shape[0] * tf.distribute.get_strategy().num_replicas_in_sync
        masks_per_image = tf.maximum(_mean_of_batch(segments), 1 / images)
        matched = _mean_of_batch(tf.minimum(segments, queries))
        weight_per_image = matched + self.no_object_weight * (queries - matched)

        values = []
        for n, (masks, classes) in enumerate(layers):
            own = matches[n]
            mask, dice = self._mask_terms(targets, masks, own, salt=3 * n + 1)
            values += [
                self._class_term(targets, classes, own) * (self.class_weight / weight_per_image),
                mask * (self.mask_weight / masks_per_image),
                dice * (self.dice_weight / masks_per_image),
            ]
        return values

    def _costs(
        self, targets: PointTargets, masks: tf.Tensor, classes: tf.Tensor, salt: int
    ) -> tf.Tensor:
        """[B, M, Q], with all masks of an image read at the same points."""
        points = uniform([masks.shape[0], 2, self.points], salt)

        def corners_of(maps: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
            """Four times the [B, P, ...] values and their [B, P, 1] weights."""
            pixels, weights = _Corners.around(points, maps.shape[1:3])
            values = (tf.gather(flatten(maps), pixels[:, n], batch_dims=1) for n in range(4))
            return list(zip(values, tf.unstack(weights[..., None], axis=1), strict=True))

        logits = tf.add_n([v * weight for v, weight in corners_of(tf.stop_gradient(masks))])
        probs, segments = tf.sigmoid(logits), corners_of(targets.segment)
        if_empty, areas = (
            tf.reduce_sum(v, 1, keepdims=True) for v in (tf.nn.softplus(logits), probs)
        )

        def of_masks(group: range) -> tf.Tensor:
            truth = tf.add_n([tf.one_hot(v - group.start, len(group)) * w for v, w in segments])
            agreement, shared = (tf.matmul(truth, v, transpose_a=True) for v in (logits, probs))
            dice = _dice(shared, areas + tf.reduce_sum(truth, 1)[..., None])
            return self.mask_weight * (if_empty - agreement) / self.points + self.dice_weight * dice

        costs = [
            _if_reached(targets, group, of_masks, [masks.shape[0], len(group), masks.shape[-1]])
            for group in _groups(targets)
        ]
        by_class = tf.linalg.matrix_transpose(tf.nn.softmax(tf.stop_gradient(classes)))
        right = tf.gather(by_class, targets.classes, batch_dims=1)
        return tf.concat(costs, axis=1) - self.class_weight * right

    def _class_term(self, targets: PointTargets, logits: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
        _, queries, count = logits.shape
        chosen = own[..., None] == tf.range(queries)
        wanted = tf.reduce_min(tf.where(chosen, targets.classes[..., None], count - 1), axis=1)
        weights = tf.where(wanted < count - 1, 1.0, self.no_object_weight)
        return tf.reduce_sum(weights * cross_entropy(wanted, logits), axis=1)

    def _mask_terms(
        self, targets: PointTargets, masks: tf.Tensor, own: tf.Tensor, salt: int
    ) -> list[tf.Tensor]:
        """Sums over each image's segments. `own` is the query of each, or -1."""
        by_query = tf.transpose(flatten(masks), [0, 2, 1])
        matched, groups = tf.gather(by_query, tf.maximum(own, 0), batch_dims=1), _groups(targets)
        totals = []
        for group, logits in zip(groups, tf.split(matched, list(map(len, groups)), 1), strict=True):
            terms = functools.partial(self._group, targets, logits, masks.shape[1:3], own, salt)
            totals.append(_if_reached(targets, group, terms, [2, masks.shape[0]]))
        return tf.unstack(tf.add_n(totals))

    def _group(
        self,
        targets: PointTargets,
        masks: tf.Tensor,
        size: Size,
        own: tf.Tensor,
        salt: int,
        group: range,
    ) -> tf.Tensor:
        """[2, B]: the two losses of a group's [B, N, h w] masks."""
        batch, count, length = masks.shape
        offsets = tf.reshape(tf.range(batch * count) * length, [batch, count, 1, 1])

        def draw(points: int, use: int) -> tf.Tensor:
            return uniform([batch, count, 2, points], (salt + use) << 16 | group.start)

        def sample(maps: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
            corners = _Corners.around(points, size)
            return corners.blend(tf.gather(tf.reshape(maps, [-1]), corners.pixels + offsets))

        uncertain = int(self.uncertain_share * self.points)
        candidates = draw(int(self.oversampling * self.points), use=0)
        doubts = -abs(sample(tf.stop_gradient(masks), candidates))
        chosen = tf.math.top_k(doubts, uncertain, sorted=False).indices
        points = tf.gather(candidates, chosen, axis=3, batch_dims=2)
        points = tf.concat([points, draw(self.points - uncertain, use=1)], axis=-1)

        corners = _Corners.around(points, targets.segment.shape[1:])
        segments = tf.gather(flatten(targets.segment), corners.pixels, batch_dims=1)
        is_own = segments == tf.range(group.start, group.stop)[:, None, None]
        truth, logits = corners.blend(tf.cast(is_own, tf.float32)), sample(masks, points)
        probs = tf.sigmoid(logits)
        mask = tf.reduce_mean(tf.nn.softplus(logits) - logits * truth, axis=-1)
        dice = _dice(tf.reduce_sum(probs * truth, axis=-1), tf.reduce_sum(probs + truth, axis=-1))
        is_matched = own[:, group.start : group.stop] >= 0
        return tf.reduce_sum(tf.where(is_matched, tf.stack([mask, dice]), 0.0), axis=-1)


def _groups(targets: PointTargets) -> list[range]:
    count = targets.present.shape[1]
    ends = [0, *(end for end in _GROUP_ENDS if end < count), count]
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def _if_reached(
    targets: PointTargets, group: range, compute: Callable[[range], tf.Tensor], shape: list[int]
) -> tf.Tensor:
    """Zeros if no image has a segment in the group."""
    is_reached = tf.reduce_any(targets.present[:, group.start])
    return tf.cond(is_reached, lambda: compute(group), lambda: tf.zeros(shape))


def _dice(shared: tf.Tensor, areas: tf.Tensor) -> tf.Tensor:
    return 1 - (2 * shared + 1) / (areas + 1)


def _count(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(flags, tf.float32), axis=1)


def _mean_of_batch(values: tf.Tensor) -> tf.Tensor:
    """Over all replicas."""
    replica, mean = tf.distribute.get_replica_context(), tf.reduce_mean(values)
    return replica.all_reduce("MEAN", mean) if replica.num_replicas_in_sync > 1 else mean
