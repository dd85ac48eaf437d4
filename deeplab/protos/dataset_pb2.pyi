from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DatasetOptions(_message.Message):
    __slots__ = ("dataset", "file_pattern", "image_dir", "label_dir", "mask_kind", "mask_encoding", "class_attribute", "labels_ignore_exif", "decode_groundtruth_label", "generated_scenes", "holdout", "categories", "ignore_label", "panoptic_label_divisor", "batch_size", "crop_size", "min_resize_value", "max_resize_value", "resize_factor", "augmentations", "echo", "sigma", "increase_small_instance_weights", "small_instance_threshold", "small_instance_weight", "thing_id_mask_annotations", "max_thing_id", "use_two_frames", "use_next_frame", "use_depth", "cameras_to_use")
    class GeneratedScenes(_message.Message):
        __slots__ = ("count", "size", "seed", "frames")
        COUNT_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        SEED_FIELD_NUMBER: _ClassVar[int]
        FRAMES_FIELD_NUMBER: _ClassVar[int]
        count: int
        size: int
        seed: int
        frames: int
        def __init__(self, count: _Optional[int] = ..., size: _Optional[int] = ..., seed: _Optional[int] = ..., frames: _Optional[int] = ...) -> None: ...
    class Holdout(_message.Message):
        __slots__ = ("share", "seed")
        SHARE_FIELD_NUMBER: _ClassVar[int]
        SEED_FIELD_NUMBER: _ClassVar[int]
        share: float
        seed: int
        def __init__(self, share: _Optional[float] = ..., seed: _Optional[int] = ...) -> None: ...
    class Category(_message.Message):
        __slots__ = ("id", "name", "is_thing")
        ID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        IS_THING_FIELD_NUMBER: _ClassVar[int]
        id: int
        name: str
        is_thing: bool
        def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., is_thing: bool = ...) -> None: ...
    class PanopticCopyPasteOptions(_message.Message):
        __slots__ = ("panoptic_copy_paste_scale", "panoptic_copy_paste_thing_option", "panoptic_copy_paste_stuff_option", "panoptic_copy_paste_void_option")
        PANOPTIC_COPY_PASTE_SCALE_FIELD_NUMBER: _ClassVar[int]
        PANOPTIC_COPY_PASTE_THING_OPTION_FIELD_NUMBER: _ClassVar[int]
        PANOPTIC_COPY_PASTE_STUFF_OPTION_FIELD_NUMBER: _ClassVar[int]
        PANOPTIC_COPY_PASTE_VOID_OPTION_FIELD_NUMBER: _ClassVar[int]
        panoptic_copy_paste_scale: float
        panoptic_copy_paste_thing_option: str
        panoptic_copy_paste_stuff_option: str
        panoptic_copy_paste_void_option: str
        def __init__(self, panoptic_copy_paste_scale: _Optional[float] = ..., panoptic_copy_paste_thing_option: _Optional[str] = ..., panoptic_copy_paste_stuff_option: _Optional[str] = ..., panoptic_copy_paste_void_option: _Optional[str] = ...) -> None: ...
    class AugmentationOptions(_message.Message):
        __slots__ = ("min_scale_factor", "max_scale_factor", "scale_factor_step_size", "autoaugment_policy_name", "panoptic_copy_paste")
        MIN_SCALE_FACTOR_FIELD_NUMBER: _ClassVar[int]
        MAX_SCALE_FACTOR_FIELD_NUMBER: _ClassVar[int]
        SCALE_FACTOR_STEP_SIZE_FIELD_NUMBER: _ClassVar[int]
        AUTOAUGMENT_POLICY_NAME_FIELD_NUMBER: _ClassVar[int]
        PANOPTIC_COPY_PASTE_FIELD_NUMBER: _ClassVar[int]
        min_scale_factor: float
        max_scale_factor: float
        scale_factor_step_size: float
        autoaugment_policy_name: str
        panoptic_copy_paste: DatasetOptions.PanopticCopyPasteOptions
        def __init__(self, min_scale_factor: _Optional[float] = ..., max_scale_factor: _Optional[float] = ..., scale_factor_step_size: _Optional[float] = ..., autoaugment_policy_name: _Optional[str] = ..., panoptic_copy_paste: _Optional[_Union[DatasetOptions.PanopticCopyPasteOptions, _Mapping]] = ...) -> None: ...
    class Echo(_message.Message):
        __slots__ = ("steps", "times", "cache_megabytes")
        STEPS_FIELD_NUMBER: _ClassVar[int]
        TIMES_FIELD_NUMBER: _ClassVar[int]
        CACHE_MEGABYTES_FIELD_NUMBER: _ClassVar[int]
        steps: int
        times: int
        cache_megabytes: int
        def __init__(self, steps: _Optional[int] = ..., times: _Optional[int] = ..., cache_megabytes: _Optional[int] = ...) -> None: ...
    DATASET_FIELD_NUMBER: _ClassVar[int]
    FILE_PATTERN_FIELD_NUMBER: _ClassVar[int]
    IMAGE_DIR_FIELD_NUMBER: _ClassVar[int]
    LABEL_DIR_FIELD_NUMBER: _ClassVar[int]
    MASK_KIND_FIELD_NUMBER: _ClassVar[int]
    MASK_ENCODING_FIELD_NUMBER: _ClassVar[int]
    CLASS_ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    LABELS_IGNORE_EXIF_FIELD_NUMBER: _ClassVar[int]
    DECODE_GROUNDTRUTH_LABEL_FIELD_NUMBER: _ClassVar[int]
    GENERATED_SCENES_FIELD_NUMBER: _ClassVar[int]
    HOLDOUT_FIELD_NUMBER: _ClassVar[int]
    CATEGORIES_FIELD_NUMBER: _ClassVar[int]
    IGNORE_LABEL_FIELD_NUMBER: _ClassVar[int]
    PANOPTIC_LABEL_DIVISOR_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    CROP_SIZE_FIELD_NUMBER: _ClassVar[int]
    MIN_RESIZE_VALUE_FIELD_NUMBER: _ClassVar[int]
    MAX_RESIZE_VALUE_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FACTOR_FIELD_NUMBER: _ClassVar[int]
    AUGMENTATIONS_FIELD_NUMBER: _ClassVar[int]
    ECHO_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    INCREASE_SMALL_INSTANCE_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    SMALL_INSTANCE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    SMALL_INSTANCE_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    THING_ID_MASK_ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_THING_ID_FIELD_NUMBER: _ClassVar[int]
    USE_TWO_FRAMES_FIELD_NUMBER: _ClassVar[int]
    USE_NEXT_FRAME_FIELD_NUMBER: _ClassVar[int]
    USE_DEPTH_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_TO_USE_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    file_pattern: _containers.RepeatedScalarFieldContainer[str]
    image_dir: str
    label_dir: str
    mask_kind: str
    mask_encoding: str
    class_attribute: str
    labels_ignore_exif: bool
    decode_groundtruth_label: bool
    generated_scenes: DatasetOptions.GeneratedScenes
    holdout: DatasetOptions.Holdout
    categories: _containers.RepeatedCompositeFieldContainer[DatasetOptions.Category]
    ignore_label: int
    panoptic_label_divisor: int
    batch_size: int
    crop_size: _containers.RepeatedScalarFieldContainer[int]
    min_resize_value: _containers.RepeatedScalarFieldContainer[int]
    max_resize_value: _containers.RepeatedScalarFieldContainer[int]
    resize_factor: int
    augmentations: DatasetOptions.AugmentationOptions
    echo: DatasetOptions.Echo
    sigma: float
    increase_small_instance_weights: bool
    small_instance_threshold: int
    small_instance_weight: float
    thing_id_mask_annotations: bool
    max_thing_id: int
    use_two_frames: bool
    use_next_frame: bool
    use_depth: bool
    cameras_to_use: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, dataset: _Optional[str] = ..., file_pattern: _Optional[_Iterable[str]] = ..., image_dir: _Optional[str] = ..., label_dir: _Optional[str] = ..., mask_kind: _Optional[str] = ..., mask_encoding: _Optional[str] = ..., class_attribute: _Optional[str] = ..., labels_ignore_exif: bool = ..., decode_groundtruth_label: bool = ..., generated_scenes: _Optional[_Union[DatasetOptions.GeneratedScenes, _Mapping]] = ..., holdout: _Optional[_Union[DatasetOptions.Holdout, _Mapping]] = ..., categories: _Optional[_Iterable[_Union[DatasetOptions.Category, _Mapping]]] = ..., ignore_label: _Optional[int] = ..., panoptic_label_divisor: _Optional[int] = ..., batch_size: _Optional[int] = ..., crop_size: _Optional[_Iterable[int]] = ..., min_resize_value: _Optional[_Iterable[int]] = ..., max_resize_value: _Optional[_Iterable[int]] = ..., resize_factor: _Optional[int] = ..., augmentations: _Optional[_Union[DatasetOptions.AugmentationOptions, _Mapping]] = ..., echo: _Optional[_Union[DatasetOptions.Echo, _Mapping]] = ..., sigma: _Optional[float] = ..., increase_small_instance_weights: bool = ..., small_instance_threshold: _Optional[int] = ..., small_instance_weight: _Optional[float] = ..., thing_id_mask_annotations: bool = ..., max_thing_id: _Optional[int] = ..., use_two_frames: bool = ..., use_next_frame: bool = ..., use_depth: bool = ..., cameras_to_use: _Optional[_Iterable[str]] = ...) -> None: ...
