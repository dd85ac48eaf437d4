"""ViP-DeepLab (arXiv:2012.05258): Panoptic-DeepLab with depth, and with offsets from the next
frame's pixels back to this frame's centres."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from deeplab.config.validator import ConfigValidator
from deeplab.datasets.source import spread
from deeplab.datasets.video import Clips
from deeplab.layers.base import Role
from deeplab.losses.depth import depth_loss
from deeplab.methods.base import Inputs, Network, Tracker
from deeplab.methods.panoptic_deeplab import (
    PanopticDeepLab,
    PanopticDeepLabNetwork,
    create_instance_decoder,
)
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import DenseTargets
from deeplab.methods.starter import Budget, Recipe, StarterData
from deeplab.ops.resize import spatial_size
from deeplab.pipeline.targets import Instances, TargetOptions
from deeplab.pipeline.video_targets import link_targets
from deeplab.postprocess.centers import CenterGrouping, Centers, nearest_center
from deeplab.postprocess.tracks import Things, Tracks, stitch
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DEPTH_UNITS, AnyBatch, DenseOutputs, LabelMaps, Size, VideoBatch
from deeplab.visualize.fields import draw_heatmap

DEPTH_HEAD = builders.HeadName.of("depth")
NEXT_HEAD = builders.HeadName.of("next_instance_regression", Role.INSTANCES)
_DEPTH_SAMPLE = 20


class ViPDeepLabNetwork(PanopticDeepLabNetwork):
    """Takes a frame and the next. Training describes the first of them, and inference the second,
    so that a video can be followed as it arrives."""

    def __init__(self, config: ExperimentOptions) -> None:
        options = config.model_options.vip_deeplab
        super().__init__(config, options)
        self.next_decoder = create_instance_decoder(config, options, "next_instance_decoder")
        self.next_head = builders.create_head(
            config, options.instance.next_regression_head, NEXT_HEAD
        )
        self.depth_head = None
        if options.HasField("depth_head"):
            self.depth_head = builders.create_head(config, options.depth_head, DEPTH_HEAD)
            self._nearest = options.depth_head.min_value_after_activation
            self._span = options.depth_head.max_value_after_activation - self._nearest

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        first, second = (self.encoder(frame) for frame in tf.split(images, 2, axis=-1))
        outputs, semantic, _ = self.decode(first if training else second, zoom)
        top = self.next_decoder.feature
        both = {**second, top: tf.concat([first[top], second[top]], axis=-1)}
        outputs = outputs._replace(
            next_offset_map=self.next_head(self.next_decoder(both, zoom=zoom))
        )
        if not self.depth_head:
            return outputs
        finer = self.grid.bilinear(semantic, self.grid.scaled_size(spatial_size(semantic), 2))
        share = tf.sigmoid(self.depth_head(finer)[..., 0])
        return outputs._replace(depth_pred=self._nearest + self._span * share)


class State(NamedTuple):
    image: tf.Tensor  # The last frame, fitted.
    tracks: Tracks  # Its instances, at the peaks around which they were grouped.


@dataclasses.dataclass(frozen=True)
class Stitcher:
    grouping: CenterGrouping

    def start(self, size: Size) -> State:
        return State(tf.zeros([*size, 3]), Tracks.none())

    def network_input(self, image: tf.Tensor, state: State) -> tf.Tensor:
        return tf.concat([state.image, image], axis=-1)

    def track(
        self, image: tf.Tensor, outputs: DenseOutputs, maps: LabelMaps, state: State
    ) -> tuple[LabelMaps, State]:
        things, old = Things(maps), state.tracks
        # In a repeated frame the last centres are this one's, whatever the network makes of it.
        is_repeat = tf.reduce_all(image == state.image)
        back = tf.where(is_repeat, outputs.offset_map, outputs.next_offset_map)
        last = Centers(tf.cast(old.centers, tf.float32), tf.ones_like(old.numbers, tf.float32))
        guesses = tf.tensor_scatter_nd_update(
            tf.fill(image.shape[:2], -1), things.pixels, _aim(things.pixels, back, last)
        )
        numbers, next_number = stitch(things, guesses, old)

        peaks = self.grouping.find_centers(outputs.center_heatmap)
        own = tf.gather(peaks.points, _aim(things.first_pixels(), outputs.offset_map, peaks))
        ones = tf.ones_like(numbers)
        tracks = Tracks(tf.cast(own, tf.int32), things.classes, numbers, ones, ones, next_number)
        return maps._replace(instance=things.paint(numbers)), State(image, tracks)


def _aim(pixels: tf.Tensor, offsets: tf.Tensor, centers: Centers) -> tf.Tensor:
    """The centre that each of [P, 2] `pixels` points to."""
    points = tf.cast(pixels, tf.float32) + tf.gather_nd(offsets, pixels)
    return nearest_center(centers, points[:, 0], points[:, 1])


class ViPDeepLab(PanopticDeepLab):
    name, title = "vip_deeplab", "ViP-DeepLab"
    class_count_field = "vip_deeplab.semantic_head.output_channels"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        method, losses = validator["model_options"]["vip_deeplab"], ["next_regression_loss"]
        method["instance"].require(method.options.instance.enable, "enable", "must be true.")
        checks.check_head(method["instance"]["next_regression_head"], channels=2)
        if method.options.HasField("depth_head"):
            checks.check_head(method["depth_head"], channels=1, bounded=True)
            losses.append("depth_loss")
            loss = validator["trainer_options"]["loss_options"]["depth_loss"]
            loss.reject_if_set("on this loss", "top_k_percent")
        cls.check_branches(validator, method, training=training, more_losses=losses)

    @classmethod
    def inputs(cls, config: ExperimentOptions) -> Inputs:
        has_depth = config.model_options.vip_deeplab.HasField("depth_head")
        return Inputs(use_next_frame=True, use_depth=has_depth)

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        training, head = data.training, ""
        losses = '\nnext_regression_loss { name: "l1" weight: 0.05 }'
        for source in (training, data.evaluation):
            Clips(source, direction=0, depth=training.has_depth).require_no_known_fault()
        if training.has_depth:
            farthest = max(
                s.depth(n).max() for s in data[:2] for n in spread(len(s), _DEPTH_SAMPLE)
            )
            farthest /= DEPTH_UNITS
            limit = f"max_value_after_activation: {math.ceil(1.5 * farthest) or 1}"  # Crops shrink.
            head = f"\n  depth_head {{ head_channels: 32 output_channels: 1 {limit} }}"
            losses += '\ndepth_loss { name: "depth_loss" weight: 0.5 }'
        next_head = "\n    next_regression_head { head_channels: 32 output_channels: 2 }"
        return cls.recipe_with(data, budget, head, next_head, losses)

    @property
    def input_channels(self) -> int:
        return 2 * self.bands.channels

    @property
    def encoder_channels(self) -> int:
        return self.bands.channels

    @property
    def tracker(self) -> Tracker[DenseOutputs, State]:
        return Stitcher(self.grouping)

    def create_network(self) -> Network:
        return ViPDeepLabNetwork(self._config)

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        frames = tf.split(tf.cast(images, tf.float32), 2, axis=-1)  # A GPU cannot split uint8.
        return tf.concat([*map(self.network.encoder.normalize, frames)], -1)

    def input_and_targets(
        self, batch: AnyBatch, options: TargetOptions
    ) -> tuple[tf.Tensor, DenseTargets]:
        assert isinstance(batch, VideoBatch)
        current, following = (Instances(m, self.info) for m in (batch.label, batch.neighbour_label))
        links = link_targets(current, following, tf.round(current.centers()))
        depth = None if batch.depth is None else tf.cast(batch.depth, tf.float32) / DEPTH_UNITS
        targets = self.frame_targets(current, options)._replace(links=links, depth=depth)
        return tf.concat([batch.image, batch.neighbour_image], axis=-1), targets

    def losses(self, targets: DenseTargets, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        losses = super().losses(targets, outputs)
        if links := targets.links:
            loss = self.pixel_loss("next_regression_loss")
            losses["next_regression_loss"] = loss(
                links.offsets, outputs.next_offset_map, links.weight
            )
        if targets.depth is not None:
            weight = self._config.trainer_options.loss_options.depth_loss.weight
            losses["depth_loss"] = weight * depth_loss(targets.depth, outputs.depth_pred)
        return losses

    def postprocess(self, outputs: DenseOutputs, size: Size) -> LabelMaps:
        return super().postprocess(outputs, size)._replace(depth=outputs.depth_pred)

    def pictures(self, outputs: DenseOutputs) -> Mapping[str, np.ndarray]:
        if outputs.depth_pred is None:
            return super().pictures(outputs)
        nearness = np.min(outputs.depth_pred) / np.maximum(outputs.depth_pred, 1e-6)
        return {**super().pictures(outputs), "depth_prediction": draw_heatmap(nearness)}
