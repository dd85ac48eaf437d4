"""Motion-DeepLab (arXiv:2102.11859): Panoptic-DeepLab that also sees the last frame and its
centres, and says where each instance was then."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from deeplab.config.validator import ConfigValidator
from deeplab.datasets.video import Clips
from deeplab.layers.base import Role
from deeplab.methods.base import Inputs, Network, Tracker
from deeplab.methods.panoptic_deeplab import PanopticDeepLab, PanopticDeepLabNetwork
from deeplab.methods.shared import builders, checks
from deeplab.methods.shared.dense import DenseTargets
from deeplab.methods.starter import Budget, Recipe, StarterData
from deeplab.ops.heatmap import gaussian_heatmap
from deeplab.pipeline.targets import Instances, TargetOptions
from deeplab.pipeline.video_targets import link_targets, noisy_centers
from deeplab.postprocess.tracks import Things, Tracks, follow_centers
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import AnyBatch, DenseOutputs, LabelMaps, Size, VideoBatch

MOTION_HEAD = builders.HeadName.of("motion_regression", Role.INSTANCES)


class MotionDeepLabNetwork(PanopticDeepLabNetwork):
    def __init__(self, config: ExperimentOptions) -> None:
        options = config.model_options.motion_deeplab
        super().__init__(config, options)
        self.motion_head = builders.create_head(config, options.motion_head, MOTION_HEAD)

    def call(self, images: tf.Tensor, zoom: float = 1.0, training: bool = False) -> DenseOutputs:
        outputs, _, instance = self.decode(self.encoder(images), zoom)
        return outputs._replace(frame_offset_map=self.motion_head(instance))


class State(NamedTuple):
    last_input: tf.Tensor  # [H, W, 7], which begins with the last frame; -1 before the first.
    tracks: Tracks


@dataclasses.dataclass(frozen=True)
class CenterTracker:
    sigma: float

    def start(self, size: Size) -> State:
        return State(tf.fill([*size, 7], -1.0), Tracks.none())

    def network_input(self, image: tf.Tensor, state: State) -> tf.Tensor:
        tracks, size = state.tracks, (image.shape[0], image.shape[1])
        heatmap = gaussian_heatmap(tracks.centers[None], tracks.ages[None] == 1, size, self.sigma)
        previous = tf.where(state.last_input[..., :3] < 0, image, state.last_input[..., :3])
        stacked = tf.concat([image, previous, heatmap[0, ..., None]], axis=-1)
        return tf.where(_is_repeat(image, state), state.last_input, stacked)

    def track(
        self, image: tf.Tensor, outputs: DenseOutputs, maps: LabelMaps, state: State
    ) -> tuple[LabelMaps, State]:
        is_repeat = _is_repeat(image, state)
        motion = tf.where(is_repeat, 0.0, outputs.frame_offset_map)
        reach = tf.maximum(state.tracks.reach, tf.cast(is_repeat, tf.int32))
        things = Things(maps)
        numbers, tracks = follow_centers(things, motion, state.tracks._replace(reach=reach))
        after = State(self.network_input(image, state), tracks)
        return maps._replace(instance=things.paint(numbers)), after


def _is_repeat(image: tf.Tensor, state: State) -> tf.Tensor:
    """A repeated frame gets the same input again, and so the same segments. None has moved, and
    even a sliver without a reach of its own keeps its track."""
    return tf.reduce_all(image == state.last_input[..., :3])


class MotionDeepLab(PanopticDeepLab):
    """Its input is the frame, the one before it, and the heatmap of that one's centres."""

    name, title = "motion_deeplab", "Motion-DeepLab"
    class_count_field = "motion_deeplab.semantic_head.output_channels"

    @classmethod
    def check(cls, validator: ConfigValidator, *, training: bool) -> None:
        method = validator["model_options"]["motion_deeplab"]
        method["instance"].require(method.options.instance.enable, "enable", "must be true.")
        method["instance"].reject_if_set(f"in {cls.title}", "next_regression_head")
        checks.check_head(method["motion_head"], channels=2)
        cls.check_branches(validator, method, training=training, more_losses=["motion_loss"])

    @classmethod
    def inputs(cls, config: ExperimentOptions) -> Inputs:
        return Inputs(use_two_frames=True)

    @classmethod
    def recipe(cls, data: StarterData, budget: Budget) -> Recipe:
        for source in (data.training, data.evaluation):
            Clips(source, direction=0, depth=False).require_no_known_fault()
        head = "\n  motion_head { head_channels: 32 output_channels: 2 }"
        return cls.recipe_with(
            data, budget, head, losses='\nmotion_loss { name: "l1" weight: 0.05 }'
        )

    @property
    def input_channels(self) -> int:
        return 7

    @property
    def tracker(self) -> Tracker[DenseOutputs, State]:
        return CenterTracker(self._config.train_dataset_options.sigma)

    def create_network(self) -> Network:
        return MotionDeepLabNetwork(self._config)

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        *frames, heatmap = tf.split(images, [3, 3, 1], axis=-1)
        # The published weights had the heatmap scaled as if it were a colour.
        return tf.concat([*map(self.network.encoder.normalize, frames), heatmap / 127.5 - 1], -1)

    def input_and_targets(
        self, batch: AnyBatch, options: TargetOptions
    ) -> tuple[tf.Tensor, DenseTargets]:
        assert isinstance(batch, VideoBatch)
        current, previous = (Instances(m, self.info) for m in (batch.label, batch.neighbour_label))
        centers, heatmap = noisy_centers(previous, options)
        frames = [tf.cast(frame, tf.float32) for frame in (batch.image, batch.neighbour_image)]
        links = link_targets(previous, current, centers)
        targets = self.frame_targets(current, options)._replace(links=links)
        return tf.concat([*frames, heatmap[..., None]], axis=-1), targets

    def losses(self, targets: DenseTargets, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        losses = super().losses(targets, outputs)
        if links := targets.links:
            loss = self.pixel_loss("motion_loss")
            losses["motion_loss"] = loss(links.offsets, outputs.frame_offset_map, links.weight)
        return losses
