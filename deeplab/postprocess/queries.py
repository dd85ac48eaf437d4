"""From queries that each have a mask of their own to segments, as in arXiv:2107.06278."""

import dataclasses

import tensorflow as tf

from deeplab.datasets.info import DatasetInfo
from deeplab.ops.resize import Grid
from deeplab.postprocess.masks import PixelAssignment, paint_slots
from deeplab.types import LabelMaps, Size


@dataclasses.dataclass(frozen=True)
class QueryMerger:
    """A pixel goes to the query with the highest product of class and mask probability.

    Only confident queries take part, one at a time, so no more than one mask is at full size.
    """

    info: DatasetInfo
    grid: Grid
    class_threshold: float = 0.8
    mask_threshold: float = 0.5
    overlap_threshold: float = 0.8
    stuff_area_limit: int = 0
    thing_area_limit: int = 0

    def __call__(
        self,
        mask_logits: tf.Tensor,
        class_logits: tf.Tensor,
        frame: Size,
        used: Size | tf.Tensor,
        size: Size | tf.Tensor,
    ) -> LabelMaps:
        """The [h, w, Q] masks cover the `frame`. The part `used` of that is resized to `size`."""
        probs, count = tf.nn.softmax(class_logits), class_logits.shape[0]
        confidence, kinds = tf.reduce_max(probs[:, :-1], 1), tf.argmax(probs[:, :-1], 1, tf.int32)
        is_confident = (confidence > self.class_threshold) & (confidence >= probs[:, -1])
        rows, columns = (
            self.grid.matrix(used[i], size[i])
            @ self.grid.matrix(mask_logits.shape[i], frame[i])[: used[i]]
            for i in (0, 1)
        )
        masks, numbers = tf.transpose(mask_logits, [2, 0, 1]), tf.range(count)

        def next_after(query: tf.Tensor | int) -> tf.Tensor:
            return tf.reduce_min(tf.where(is_confident & (numbers > query), numbers, count))

        def compete(
            query: tf.Tensor, best: tf.Tensor, winner: tf.Tensor, areas: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            """A winner is twice its query, plus one where its mask is above the threshold."""
            mask = tf.sigmoid(tf.matmul(rows @ tf.gather(masks, query), columns, transpose_b=True))
            merit = tf.gather(confidence, query) * mask
            inside = tf.cast(mask >= self.mask_threshold, tf.int32)
            winner = tf.where(merit > best, 2 * query + inside, winner)
            areas = tf.where(numbers == query, tf.reduce_sum(inside), areas)
            return next_after(query), tf.maximum(best, merit), winner, areas

        start = (next_after(-1), tf.fill(size, -1.0), tf.fill(size, -2), tf.zeros_like(numbers))
        _, _, winner, areas = tf.while_loop(lambda query, *_: query < count, compete, start)
        query = winner // 2
        won = tf.cast(tf.math.unsorted_segment_sum(tf.ones_like(query), query, count), tf.float32)
        holds = won > self.overlap_threshold * tf.cast(areas, tf.float32)
        is_claimed = tf.gather(holds, tf.maximum(query, 0)) & (winner > 2 * query)
        assignment = PixelAssignment(tf.where(is_claimed, query, -1), tf.ones(size), numbers + 1)

        votes = tf.sigmoid(tf.reshape(mask_logits, [-1, count])) @ probs[:, :-1]
        likeliest = tf.gather(self.info.scored_classes, tf.argmax(votes, 1, tf.int32))
        nearest = (tf.argmax(weights, 1, tf.int32) for weights in (rows, columns))
        likeliest = tf.gather(likeliest, next(nearest)[:, None] * masks.shape[2] + next(nearest))
        pixels, own = (tf.cast(tf.reduce_prod(sides), tf.float32) for sides in (size, used))
        limits = (self.stuff_area_limit * pixels / own, self.thing_area_limit * pixels / own)
        classes = tf.gather(self.info.scored_classes, kinds)
        maps = paint_slots(assignment, classes, confidence, likeliest, self.info, *limits)
        is_void = maps.category == self.info.ignore_label
        return maps._replace(semantic=tf.where(is_void, likeliest, maps.category))
