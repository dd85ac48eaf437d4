"""From `DatasetOptions` to the plain settings of the input pipeline."""

from collections.abc import Sequence

from deeplab.config.check import AUTOAUGMENT_POLICIES
from deeplab.ops.resize import Grid
from deeplab.pipeline.augment import Augmentation
from deeplab.pipeline.copy_paste import CopyPaste
from deeplab.pipeline.echo import Echo
from deeplab.pipeline.geometry import ResizeAndPad, ResizeRule
from deeplab.pipeline.targets import TargetOptions
from deeplab.protos.dataset_pb2 import DatasetOptions
from deeplab.types import Size


def create_augmentation(options: DatasetOptions, grid: Grid) -> Augmentation:
    augmentations = options.augmentations
    return Augmentation(
        crop=_crop(options),
        resize=_resize_rule(options),
        min_scale=augmentations.min_scale_factor,
        max_scale=augmentations.max_scale_factor,
        scale_step=augmentations.scale_factor_step_size,
        color_magnitude=AUTOAUGMENT_POLICIES.get(augmentations.autoaugment_policy_name, 0.0),
        grid=grid,
    )


def create_copy_paste(options: DatasetOptions) -> CopyPaste | None:
    paste = options.augmentations.panoptic_copy_paste
    if not paste.panoptic_copy_paste_scale:
        return None
    return CopyPaste(
        paste.panoptic_copy_paste_scale,
        things=paste.panoptic_copy_paste_thing_option,
        stuff=paste.panoptic_copy_paste_stuff_option,
        void=paste.panoptic_copy_paste_void_option,
    )


def create_echo(options: DatasetOptions) -> Echo | None:
    echo, megabytes = options.echo, options.echo.cache_megabytes
    return (
        Echo(echo.steps, echo.times, options.batch_size, megabytes << 20)
        if echo.times > 1
        else None
    )


def create_resize_and_pad(options: DatasetOptions) -> ResizeAndPad:
    return ResizeAndPad(_crop(options), _resize_rule(options))


def create_target_options(options: DatasetOptions) -> TargetOptions:
    weighted = options.increase_small_instance_weights
    return TargetOptions(
        sigma=options.sigma,
        small_instance_area=options.small_instance_threshold if weighted else 0,
        small_instance_weight=options.small_instance_weight,
        max_things=options.max_thing_id,
    )


def _crop(options: DatasetOptions) -> Size:
    return options.crop_size[0], options.crop_size[1]


def _resize_rule(options: DatasetOptions) -> ResizeRule:
    def limit(sides: Sequence[int]) -> Size | None:
        return (sides[0], sides[-1]) if sides and min(sides) > 0 else None

    return ResizeRule(
        limit(options.min_resize_value), limit(options.max_resize_value), options.resize_factor
    )
