"""The whole loss of MaX-DeepLab and kMaX-DeepLab."""

import dataclasses
import functools
from typing import NamedTuple

import tensorflow as tf

from deeplab.losses import discrimination, pq_style
from deeplab.losses.pixel import cross_entropy, top_k_mean
from deeplab.losses.pq_style import Matching
from deeplab.losses.segments import Segments, flatten
from deeplab.ops.recompute import recomputable
from deeplab.ops.resize import DEEPLAB_GRID, Grid, spatial_size
from deeplab.pipeline.targets import SegmentTargets
from deeplab.types import MaskOutputs


class Term(NamedTuple):
    weight: float
    keep: float = 1.0  # The share of the hardest pixels.
    samples: int = 0  # Above zero, so many pixels are drawn instead of using all.
    temperature: float = 1.0


@dataclasses.dataclass(frozen=True)
class MaskTransformerLoss:
    """Auxiliary outputs keep the matching of the final masks. A term that is None is left out."""

    pq_style: Term | None
    mask_id: Term | None
    discrimination: Term | None
    semantic: Term | None
    grid: Grid = DEEPLAB_GRID

    def names(self, auxiliary: int) -> list[str]:
        prefixes = ["", *(f"aux_{number}" for number in range(auxiliary))]
        names = [prefix + name for prefix in prefixes for name in self._mask_names]
        return [*names, "semantic_loss"] if self.semantic else names

    @property
    def _mask_names(self) -> list[str]:
        terms = {
            "pq_style_loss_class_term": self.pq_style,
            "pq_style_loss_mask_dice_term": self.pq_style,
            "mask_id_cross_entropy_loss": self.mask_id,
            "instance_discrimination_loss": self.discrimination,
        }
        return [name for name, term in terms.items() if term]

    def __call__(self, targets: SegmentTargets, outputs: MaskOutputs) -> dict[str, tf.Tensor]:
        final = outputs.masks
        segments = Segments(targets, spatial_size(final.mask_logits), self.grid)
        matching = pq_style.match_slots(segments, flatten(final.mask_logits), final.class_logits)
        values = []
        for number, masks in enumerate([final, *outputs.auxiliary]):
            terms = functools.partial(self._mask_terms, segments, matching, number)
            values += recomputable(terms, *masks)
        if self.semantic:
            values.append(
                _semantic_loss(self.semantic, targets, outputs.semantic_logits, self.grid)
            )
        return dict(zip(self.names(len(outputs.auxiliary)), values, strict=True))

    def _mask_terms(
        self,
        segments: Segments,
        matching: Matching,
        number: int,
        mask_logits: tf.Tensor,
        class_logits: tf.Tensor,
        embeddings: tf.Tensor,
    ) -> list[tf.Tensor]:
        mask_logits, embeddings = (
            flatten(self.grid.bilinear(maps, segments.size)) for maps in (mask_logits, embeddings)
        )
        values = []
        if term := self.pq_style:
            values.append(term.weight * pq_style.class_term(matching, class_logits))
            values.append(term.weight * pq_style.dice_term(segments, matching, mask_logits))
        if term := self.mask_id:
            values.append(
                term.weight * pq_style.mask_id_loss(segments, matching, mask_logits, term.keep)
            )
        if term := self.discrimination:
            if term.samples:
                pixels = segments.draw_pixels(term.samples, term.temperature, salt=number)
                loss = discrimination.among_pixels(segments, embeddings, pixels, term.keep)
            else:
                loss = discrimination.against_segment_means(segments, embeddings, term.keep)
            values.append(term.weight * loss)
        return values


def _semantic_loss(term: Term, targets: SegmentTargets, logits: tf.Tensor, grid: Grid) -> tf.Tensor:
    size = spatial_size(logits)
    classes, weights = (flatten(grid.nearest(maps, size)) for maps in targets.semantic)
    logits = flatten(logits)
    if term.samples:
        pixels = Segments(targets, size, grid).draw_pixels(term.samples, term.temperature, salt=-1)
        classes, weights, logits = (
            tf.gather(values, pixels, batch_dims=1) for values in (classes, weights, logits)
        )
    return term.weight * top_k_mean(cross_entropy(classes, logits) * weights, term.keep)
