"""Objects from the regions of a class map, which confident boxes split and join."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from deeplab.ops.boxes import Boxes
from deeplab.ops.regions import connected_regions
from deeplab.postprocess.voting import Voting
from deeplab.types import DenseOutputs, LabelMaps

_SEED_SPACING = 2  # In pixels.
# The IoU above which two boxes are of one object: within a region, and across regions.
_SAME_IF_TOUCHING, _SAME_IF_APART = 0.25, 0.5


@dataclasses.dataclass(frozen=True)
class BoxGrouping:
    """A connected region of a thing class is one object, unless boxes say otherwise.

    The most confident boxes are taken as *seeds*, as in dense detections (arXiv:1912.01202). A
    region with several is divided among them. One with none joins a seed that its own boxes match.
    """

    voting: Voting
    seed_quality: float
    max_objects: int

    def __call__(self, outputs: DenseOutputs) -> LabelMaps:
        """Takes one image's, at full size."""
        logits, quality = outputs.semantic_logits, tf.sigmoid(outputs.box_quality)
        semantic = tf.argmax(logits, axis=-1, output_type=tf.int32)
        is_thing = tf.gather(self.voting.info.is_thing, semantic)
        # Stuff gets a value of its own at every pixel: its long, winding regions are not needed.
        pixels = tf.reshape(tf.range(quality.shape.num_elements()), quality.shape)
        regions = connected_regions(tf.where(is_thing, semantic, -1 - pixels))
        seeds, slot = self._seed(outputs.box_map, tf.where(is_thing, quality, 0.0), regions)

        def of_region(reduction: Callable[..., tf.Tensor], values: tf.Tensor) -> tf.Tensor:
            return tf.gather(reduction(values, regions, pixels.shape.num_elements()), regions)

        total, least = tf.math.unsorted_segment_sum, tf.math.unsorted_segment_min
        area = of_region(total, tf.ones_like(slot))
        is_seeded = 2 * of_region(total, tf.cast(slot >= 0, tf.int32)) > area
        best_seed = of_region(least, tf.where(slot >= 0, slot, self.max_objects))
        stands_alone = is_thing & ~is_seeded & (area >= self.voting.thing_area_limit)
        firsts = tf.reshape(tf.cast(stands_alone & (regions == pixels), tf.int32), [-1])
        own_slot = tf.where(stands_alone, tf.gather(seeds + tf.cumsum(firsts) - 1, regions), -1)
        slot = tf.where(is_seeded, tf.where(slot >= 0, slot, best_seed), own_slot)

        slot = tf.where(slot < self.max_objects, slot, -1)
        maps = self.voting(logits, semantic, slot, self.max_objects)
        return maps._replace(instance_score=tf.where(tf.greater(maps.instance, 0), quality, 0.0))

    def _seed(
        self, box_map: tf.Tensor, quality: tf.Tensor, regions: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """How many seeds there are, and the one that each pixel follows: -1 for none."""
        y, x = (tf.range(side, dtype=tf.float32) for side in quality.shape)
        boxes = Boxes.decode(box_map, y[:, None], x)
        *edges, homes, merits = (
            tf.reshape(values[::_SEED_SPACING, ::_SEED_SPACING], [-1])
            for values in (*boxes, regions, quality)
        )
        candidates, places = Boxes(*edges), tf.range(merits.shape[0])

        def has_more(found: tf.Tensor, merits: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
            return (found < self.max_objects) & (tf.reduce_max(merits) > self.seed_quality)

        def take_best(
            found: tf.Tensor, merits: tf.Tensor, slot: tf.Tensor, likeness: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            best = tf.argmax(merits, output_type=tf.int32)
            box, home = candidates.at(best), tf.gather(homes, best)
            limits = tf.where(homes == home, _SAME_IF_TOUCHING, _SAME_IF_APART)
            is_used = (candidates.iou(box) > limits) | (places == best)
            own = boxes.iou(box) + tf.cast(regions == home, tf.float32)  # Its own region's first.
            slot, likeness = tf.where(own > likeness, found, slot), tf.maximum(own, likeness)
            return found + 1, tf.where(is_used, 0.0, merits), slot, likeness

        start = (0, merits, tf.fill(quality.shape, -1), tf.fill(quality.shape, _SAME_IF_APART))
        found, _, slot, _ = tf.while_loop(has_more, take_best, start)
        return found, slot
