"""Motion-DeepLab (arXiv:2102.11859): Panoptic-DeepLab that also sees the last frame and its
centres, and says where each instance was then."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from deeplab.architectures import parts
from deeplab.architectures.base import Network, Tracker
from deeplab.architectures.panoptic_deeplab import PanopticDeepLab, PanopticDeepLabNetwork
from deeplab.architectures.semantic import DenseTargets
from deeplab.config.review import Review
from deeplab.data.targets import Instances, TargetOptions
from deeplab.data.video_targets import link_targets, noisy_centers
from deeplab.ops.bumps import draw_bumps
from deeplab.postprocess.tracks import Things, Tracks, follow_centers
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.types import DenseOutputs, LabelMaps, Size

MOTION_HEAD = ("motion_regression_head_without_last_layer", "motion_regression_head_last_layer")


class MotionDeepLabNetwork(PanopticDeepLabNetwork):
    def __init__(self, config: ExperimentOptions) -> None:
        options = config.model_options.motion_deeplab
        super().__init__(config, options)
        self.motion_head = parts.create_head(config, options.motion_head, MOTION_HEAD)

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
        heatmap = draw_bumps(tracks.centers[None], tracks.ages[None] == 1, size, self.sigma)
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

    title = "Motion-DeepLab"
    class_count_field = "motion_deeplab.semantic_head.output_channels"
    frame_option = "use_two_frames"
    input_channels = encoder_channels = 7

    @classmethod
    def check(cls, review: Review, *, training: bool) -> None:
        method = review["model_options"]["motion_deeplab"]
        method["instance"].require(method.options.instance.enable, "enable", "must be true.")
        method["instance"].unused(f"in {cls.title}", "next_regression_head")
        parts.check_head(method["motion_head"], channels=2)
        cls.check_branches(review, method, training=training, more_losses=["motion_loss"])

    @property
    def tracker(self) -> Tracker:
        return CenterTracker(self.config.train_dataset_options.sigma)

    def create_network(self) -> Network:
        return MotionDeepLabNetwork(self.config)

    def normalize(self, images: tf.Tensor) -> tf.Tensor:
        *frames, heatmap = tf.split(images, [3, 3, 1], axis=-1)
        # The published weights had the heatmap scaled as if it were a colour.
        return tf.concat([*map(self.network.encoder.normalize, frames), heatmap / 127.5 - 1], -1)

    def targets(self, labels: tf.Tensor, options: TargetOptions) -> DenseTargets:
        if labels.shape.rank == 3:  # One frame, in evaluation.
            return super().targets(labels, options)
        current, previous = (Instances(labels[..., n], self.info) for n in (0, 1))
        centers, heatmap = noisy_centers(previous, options)
        links = link_targets(previous, current, centers)
        return self.frame_targets(current, options)._replace(links=links, previous_heatmap=heatmap)

    def training_input(self, images: tf.Tensor, targets: DenseTargets) -> tf.Tensor:
        heatmap = tf.expand_dims(targets.previous_heatmap, -1)
        return tf.concat([tf.cast(images, tf.float32), heatmap], axis=-1)

    def losses(self, targets: DenseTargets, outputs: DenseOutputs) -> dict[str, tf.Tensor]:
        losses = super().losses(targets, outputs)
        if links := targets.links:
            loss = self.pixel_loss("motion_loss")
            losses["motion_loss"] = loss(links.offsets, outputs.frame_offset_map, links.weight)
        return losses
