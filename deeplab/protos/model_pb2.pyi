from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ModelOptions(_message.Message):
    __slots__ = ("backbone", "decoder", "deeplab_v3", "deeplab_v3_plus", "panoptic_deeplab", "motion_deeplab", "max_deeplab", "vip_deeplab", "kmax_deeplab", "custom", "box_deeplab", "eomt", "photos", "initial_checkpoint", "initial_checkpoint_dataset", "restore_semantic_last_layer_from_initial_checkpoint", "restore_instance_last_layer_from_initial_checkpoint")
    class BackboneOptions(_message.Message):
        __slots__ = ("name", "output_stride", "pretrained_weights", "use_squeeze_and_excite", "drop_path_keep_prob", "drop_path_schedule", "stem_width_multiplier", "backbone_width_multiplier", "backbone_layer_multiplier", "use_sac_beyond_stride", "transformer_width_multiplier", "weight_renames", "weight_conventions", "transformer")
        NAME_FIELD_NUMBER: _ClassVar[int]
        OUTPUT_STRIDE_FIELD_NUMBER: _ClassVar[int]
        PRETRAINED_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
        USE_SQUEEZE_AND_EXCITE_FIELD_NUMBER: _ClassVar[int]
        DROP_PATH_KEEP_PROB_FIELD_NUMBER: _ClassVar[int]
        DROP_PATH_SCHEDULE_FIELD_NUMBER: _ClassVar[int]
        STEM_WIDTH_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        BACKBONE_WIDTH_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        BACKBONE_LAYER_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        USE_SAC_BEYOND_STRIDE_FIELD_NUMBER: _ClassVar[int]
        TRANSFORMER_WIDTH_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_RENAMES_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_CONVENTIONS_FIELD_NUMBER: _ClassVar[int]
        TRANSFORMER_FIELD_NUMBER: _ClassVar[int]
        name: str
        output_stride: int
        pretrained_weights: str
        use_squeeze_and_excite: bool
        drop_path_keep_prob: float
        drop_path_schedule: str
        stem_width_multiplier: float
        backbone_width_multiplier: float
        backbone_layer_multiplier: float
        use_sac_beyond_stride: int
        transformer_width_multiplier: float
        weight_renames: _containers.RepeatedCompositeFieldContainer[WeightRename]
        weight_conventions: WeightConventions
        transformer: TransformerOptions
        def __init__(self, name: _Optional[str] = ..., output_stride: _Optional[int] = ..., pretrained_weights: _Optional[str] = ..., use_squeeze_and_excite: bool = ..., drop_path_keep_prob: _Optional[float] = ..., drop_path_schedule: _Optional[str] = ..., stem_width_multiplier: _Optional[float] = ..., backbone_width_multiplier: _Optional[float] = ..., backbone_layer_multiplier: _Optional[float] = ..., use_sac_beyond_stride: _Optional[int] = ..., transformer_width_multiplier: _Optional[float] = ..., weight_renames: _Optional[_Iterable[_Union[WeightRename, _Mapping]]] = ..., weight_conventions: _Optional[_Union[WeightConventions, _Mapping]] = ..., transformer: _Optional[_Union[TransformerOptions, _Mapping]] = ...) -> None: ...
    class DeeplabV3Options(_message.Message):
        __slots__ = ("num_classes",)
        NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
        num_classes: int
        def __init__(self, num_classes: _Optional[int] = ...) -> None: ...
    class DeeplabV3PlusOptions(_message.Message):
        __slots__ = ("low_level", "num_classes")
        LOW_LEVEL_FIELD_NUMBER: _ClassVar[int]
        NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
        low_level: LowLevelOptions
        num_classes: int
        def __init__(self, low_level: _Optional[_Union[LowLevelOptions, _Mapping]] = ..., num_classes: _Optional[int] = ...) -> None: ...
    class PanopticDeeplabOptions(_message.Message):
        __slots__ = ("low_level", "instance", "semantic_head", "depth_head")
        LOW_LEVEL_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_HEAD_FIELD_NUMBER: _ClassVar[int]
        DEPTH_HEAD_FIELD_NUMBER: _ClassVar[int]
        low_level: _containers.RepeatedCompositeFieldContainer[LowLevelOptions]
        instance: InstanceOptions
        semantic_head: HeadOptions
        depth_head: HeadOptions
        def __init__(self, low_level: _Optional[_Iterable[_Union[LowLevelOptions, _Mapping]]] = ..., instance: _Optional[_Union[InstanceOptions, _Mapping]] = ..., semantic_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., depth_head: _Optional[_Union[HeadOptions, _Mapping]] = ...) -> None: ...
    class MotionDeepLabOptions(_message.Message):
        __slots__ = ("low_level", "instance", "semantic_head", "motion_head")
        LOW_LEVEL_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_HEAD_FIELD_NUMBER: _ClassVar[int]
        MOTION_HEAD_FIELD_NUMBER: _ClassVar[int]
        low_level: _containers.RepeatedCompositeFieldContainer[LowLevelOptions]
        instance: InstanceOptions
        semantic_head: HeadOptions
        motion_head: HeadOptions
        def __init__(self, low_level: _Optional[_Iterable[_Union[LowLevelOptions, _Mapping]]] = ..., instance: _Optional[_Union[InstanceOptions, _Mapping]] = ..., semantic_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., motion_head: _Optional[_Union[HeadOptions, _Mapping]] = ...) -> None: ...
    class MaXDeepLabOptions(_message.Message):
        __slots__ = ("pixel_space_head", "auxiliary_low_level", "auxiliary_semantic_head", "instance_discrimination_sample_k", "instance_discrimination_sample_temperature", "semantic_sample_k", "semantic_sample_temperature", "num_mask_slots")
        PIXEL_SPACE_HEAD_FIELD_NUMBER: _ClassVar[int]
        AUXILIARY_LOW_LEVEL_FIELD_NUMBER: _ClassVar[int]
        AUXILIARY_SEMANTIC_HEAD_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_DISCRIMINATION_SAMPLE_K_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_DISCRIMINATION_SAMPLE_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_SAMPLE_K_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_SAMPLE_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
        NUM_MASK_SLOTS_FIELD_NUMBER: _ClassVar[int]
        pixel_space_head: HeadOptions
        auxiliary_low_level: _containers.RepeatedCompositeFieldContainer[LowLevelOptions]
        auxiliary_semantic_head: HeadOptions
        instance_discrimination_sample_k: int
        instance_discrimination_sample_temperature: float
        semantic_sample_k: int
        semantic_sample_temperature: float
        num_mask_slots: int
        def __init__(self, pixel_space_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., auxiliary_low_level: _Optional[_Iterable[_Union[LowLevelOptions, _Mapping]]] = ..., auxiliary_semantic_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., instance_discrimination_sample_k: _Optional[int] = ..., instance_discrimination_sample_temperature: _Optional[float] = ..., semantic_sample_k: _Optional[int] = ..., semantic_sample_temperature: _Optional[float] = ..., num_mask_slots: _Optional[int] = ...) -> None: ...
    class KMaXDeepLabOptions(_message.Message):
        __slots__ = ("pixel_space_head", "auxiliary_low_level", "auxiliary_semantic_head", "instance_discrimination_sample_k", "instance_discrimination_sample_temperature", "semantic_sample_k", "semantic_sample_temperature", "num_mask_slots", "use_auxiliary_semantic_decoder", "pixel_decoder_depths", "transformer_depths", "transformer_drop_path_keep_prob", "pixel_decoder_width_multiplier", "transformer_width_multiplier")
        PIXEL_SPACE_HEAD_FIELD_NUMBER: _ClassVar[int]
        AUXILIARY_LOW_LEVEL_FIELD_NUMBER: _ClassVar[int]
        AUXILIARY_SEMANTIC_HEAD_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_DISCRIMINATION_SAMPLE_K_FIELD_NUMBER: _ClassVar[int]
        INSTANCE_DISCRIMINATION_SAMPLE_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_SAMPLE_K_FIELD_NUMBER: _ClassVar[int]
        SEMANTIC_SAMPLE_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
        NUM_MASK_SLOTS_FIELD_NUMBER: _ClassVar[int]
        USE_AUXILIARY_SEMANTIC_DECODER_FIELD_NUMBER: _ClassVar[int]
        PIXEL_DECODER_DEPTHS_FIELD_NUMBER: _ClassVar[int]
        TRANSFORMER_DEPTHS_FIELD_NUMBER: _ClassVar[int]
        TRANSFORMER_DROP_PATH_KEEP_PROB_FIELD_NUMBER: _ClassVar[int]
        PIXEL_DECODER_WIDTH_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        TRANSFORMER_WIDTH_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
        pixel_space_head: HeadOptions
        auxiliary_low_level: _containers.RepeatedCompositeFieldContainer[LowLevelOptions]
        auxiliary_semantic_head: HeadOptions
        instance_discrimination_sample_k: int
        instance_discrimination_sample_temperature: float
        semantic_sample_k: int
        semantic_sample_temperature: float
        num_mask_slots: int
        use_auxiliary_semantic_decoder: bool
        pixel_decoder_depths: _containers.RepeatedScalarFieldContainer[int]
        transformer_depths: _containers.RepeatedScalarFieldContainer[int]
        transformer_drop_path_keep_prob: float
        pixel_decoder_width_multiplier: float
        transformer_width_multiplier: float
        def __init__(self, pixel_space_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., auxiliary_low_level: _Optional[_Iterable[_Union[LowLevelOptions, _Mapping]]] = ..., auxiliary_semantic_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., instance_discrimination_sample_k: _Optional[int] = ..., instance_discrimination_sample_temperature: _Optional[float] = ..., semantic_sample_k: _Optional[int] = ..., semantic_sample_temperature: _Optional[float] = ..., num_mask_slots: _Optional[int] = ..., use_auxiliary_semantic_decoder: bool = ..., pixel_decoder_depths: _Optional[_Iterable[int]] = ..., transformer_depths: _Optional[_Iterable[int]] = ..., transformer_drop_path_keep_prob: _Optional[float] = ..., pixel_decoder_width_multiplier: _Optional[float] = ..., transformer_width_multiplier: _Optional[float] = ...) -> None: ...
    class BoxDeepLabOptions(_message.Message):
        __slots__ = ("num_classes", "channels", "dropout_rate", "max_objects", "seed_quality")
        NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
        CHANNELS_FIELD_NUMBER: _ClassVar[int]
        DROPOUT_RATE_FIELD_NUMBER: _ClassVar[int]
        MAX_OBJECTS_FIELD_NUMBER: _ClassVar[int]
        SEED_QUALITY_FIELD_NUMBER: _ClassVar[int]
        num_classes: int
        channels: int
        dropout_rate: float
        max_objects: int
        seed_quality: float
        def __init__(self, num_classes: _Optional[int] = ..., channels: _Optional[int] = ..., dropout_rate: _Optional[float] = ..., max_objects: _Optional[int] = ..., seed_quality: _Optional[float] = ...) -> None: ...
    class EomtOptions(_message.Message):
        __slots__ = ("num_classes", "num_queries", "num_query_blocks", "num_upscale_blocks", "use_masked_attention", "num_points", "importance_sample_ratio", "oversample_ratio", "no_object_weight", "class_threshold", "mask_threshold", "overlap_threshold")
        NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
        NUM_QUERIES_FIELD_NUMBER: _ClassVar[int]
        NUM_QUERY_BLOCKS_FIELD_NUMBER: _ClassVar[int]
        NUM_UPSCALE_BLOCKS_FIELD_NUMBER: _ClassVar[int]
        USE_MASKED_ATTENTION_FIELD_NUMBER: _ClassVar[int]
        NUM_POINTS_FIELD_NUMBER: _ClassVar[int]
        IMPORTANCE_SAMPLE_RATIO_FIELD_NUMBER: _ClassVar[int]
        OVERSAMPLE_RATIO_FIELD_NUMBER: _ClassVar[int]
        NO_OBJECT_WEIGHT_FIELD_NUMBER: _ClassVar[int]
        CLASS_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        MASK_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        OVERLAP_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        num_classes: int
        num_queries: int
        num_query_blocks: int
        num_upscale_blocks: int
        use_masked_attention: bool
        num_points: int
        importance_sample_ratio: float
        oversample_ratio: float
        no_object_weight: float
        class_threshold: float
        mask_threshold: float
        overlap_threshold: float
        def __init__(self, num_classes: _Optional[int] = ..., num_queries: _Optional[int] = ..., num_query_blocks: _Optional[int] = ..., num_upscale_blocks: _Optional[int] = ..., use_masked_attention: bool = ..., num_points: _Optional[int] = ..., importance_sample_ratio: _Optional[float] = ..., oversample_ratio: _Optional[float] = ..., no_object_weight: _Optional[float] = ..., class_threshold: _Optional[float] = ..., mask_threshold: _Optional[float] = ..., overlap_threshold: _Optional[float] = ...) -> None: ...
    class CustomOptions(_message.Message):
        __slots__ = ("name", "num_classes", "options")
        NAME_FIELD_NUMBER: _ClassVar[int]
        NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        name: str
        num_classes: int
        options: str
        def __init__(self, name: _Optional[str] = ..., num_classes: _Optional[int] = ..., options: _Optional[str] = ...) -> None: ...
    BACKBONE_FIELD_NUMBER: _ClassVar[int]
    DECODER_FIELD_NUMBER: _ClassVar[int]
    DEEPLAB_V3_FIELD_NUMBER: _ClassVar[int]
    DEEPLAB_V3_PLUS_FIELD_NUMBER: _ClassVar[int]
    PANOPTIC_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    MOTION_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    MAX_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    VIP_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    KMAX_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_FIELD_NUMBER: _ClassVar[int]
    BOX_DEEPLAB_FIELD_NUMBER: _ClassVar[int]
    EOMT_FIELD_NUMBER: _ClassVar[int]
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    INITIAL_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    INITIAL_CHECKPOINT_DATASET_FIELD_NUMBER: _ClassVar[int]
    RESTORE_SEMANTIC_LAST_LAYER_FROM_INITIAL_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_INSTANCE_LAST_LAYER_FROM_INITIAL_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    backbone: ModelOptions.BackboneOptions
    decoder: DecoderOptions
    deeplab_v3: ModelOptions.DeeplabV3Options
    deeplab_v3_plus: ModelOptions.DeeplabV3PlusOptions
    panoptic_deeplab: ModelOptions.PanopticDeeplabOptions
    motion_deeplab: ModelOptions.MotionDeepLabOptions
    max_deeplab: ModelOptions.MaXDeepLabOptions
    vip_deeplab: ModelOptions.PanopticDeeplabOptions
    kmax_deeplab: ModelOptions.KMaXDeepLabOptions
    custom: ModelOptions.CustomOptions
    box_deeplab: ModelOptions.BoxDeepLabOptions
    eomt: ModelOptions.EomtOptions
    photos: PhotoOptions
    initial_checkpoint: str
    initial_checkpoint_dataset: str
    restore_semantic_last_layer_from_initial_checkpoint: bool
    restore_instance_last_layer_from_initial_checkpoint: bool
    def __init__(self, backbone: _Optional[_Union[ModelOptions.BackboneOptions, _Mapping]] = ..., decoder: _Optional[_Union[DecoderOptions, _Mapping]] = ..., deeplab_v3: _Optional[_Union[ModelOptions.DeeplabV3Options, _Mapping]] = ..., deeplab_v3_plus: _Optional[_Union[ModelOptions.DeeplabV3PlusOptions, _Mapping]] = ..., panoptic_deeplab: _Optional[_Union[ModelOptions.PanopticDeeplabOptions, _Mapping]] = ..., motion_deeplab: _Optional[_Union[ModelOptions.MotionDeepLabOptions, _Mapping]] = ..., max_deeplab: _Optional[_Union[ModelOptions.MaXDeepLabOptions, _Mapping]] = ..., vip_deeplab: _Optional[_Union[ModelOptions.PanopticDeeplabOptions, _Mapping]] = ..., kmax_deeplab: _Optional[_Union[ModelOptions.KMaXDeepLabOptions, _Mapping]] = ..., custom: _Optional[_Union[ModelOptions.CustomOptions, _Mapping]] = ..., box_deeplab: _Optional[_Union[ModelOptions.BoxDeepLabOptions, _Mapping]] = ..., eomt: _Optional[_Union[ModelOptions.EomtOptions, _Mapping]] = ..., photos: _Optional[_Union[PhotoOptions, _Mapping]] = ..., initial_checkpoint: _Optional[str] = ..., initial_checkpoint_dataset: _Optional[str] = ..., restore_semantic_last_layer_from_initial_checkpoint: bool = ..., restore_instance_last_layer_from_initial_checkpoint: bool = ...) -> None: ...

class TransformerOptions(_message.Message):
    __slots__ = ("width", "depth", "heads", "hidden_width", "gated", "patch", "stride", "trained_side", "registers", "epsilon")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    HEADS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_WIDTH_FIELD_NUMBER: _ClassVar[int]
    GATED_FIELD_NUMBER: _ClassVar[int]
    PATCH_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    TRAINED_SIDE_FIELD_NUMBER: _ClassVar[int]
    REGISTERS_FIELD_NUMBER: _ClassVar[int]
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    width: int
    depth: int
    heads: int
    hidden_width: int
    gated: bool
    patch: int
    stride: int
    trained_side: int
    registers: int
    epsilon: float
    def __init__(self, width: _Optional[int] = ..., depth: _Optional[int] = ..., heads: _Optional[int] = ..., hidden_width: _Optional[int] = ..., gated: bool = ..., patch: _Optional[int] = ..., stride: _Optional[int] = ..., trained_side: _Optional[int] = ..., registers: _Optional[int] = ..., epsilon: _Optional[float] = ...) -> None: ...

class PhotoOptions(_message.Message):
    __slots__ = ("bands", "use_bands", "black", "white")
    BANDS_FIELD_NUMBER: _ClassVar[int]
    USE_BANDS_FIELD_NUMBER: _ClassVar[int]
    BLACK_FIELD_NUMBER: _ClassVar[int]
    WHITE_FIELD_NUMBER: _ClassVar[int]
    bands: int
    use_bands: _containers.RepeatedScalarFieldContainer[int]
    black: _containers.RepeatedScalarFieldContainer[float]
    white: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, bands: _Optional[int] = ..., use_bands: _Optional[_Iterable[int]] = ..., black: _Optional[_Iterable[float]] = ..., white: _Optional[_Iterable[float]] = ...) -> None: ...

class WeightRename(_message.Message):
    __slots__ = ("pattern", "replacement")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENT_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    replacement: str
    def __init__(self, pattern: _Optional[str] = ..., replacement: _Optional[str] = ...) -> None: ...

class WeightConventions(_message.Message):
    __slots__ = ("mean", "std", "batchnorm_epsilon", "padding")
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    BATCHNORM_EPSILON_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    batchnorm_epsilon: float
    padding: str
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ..., batchnorm_epsilon: _Optional[float] = ..., padding: _Optional[str] = ...) -> None: ...

class DecoderOptions(_message.Message):
    __slots__ = ("feature_key", "aspp_channels", "atrous_rates", "aspp_use_only_1x1_proj_conv", "aspp_dropout_rate", "decoder_channels", "decoder_conv_type")
    FEATURE_KEY_FIELD_NUMBER: _ClassVar[int]
    ASPP_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    ATROUS_RATES_FIELD_NUMBER: _ClassVar[int]
    ASPP_USE_ONLY_1X1_PROJ_CONV_FIELD_NUMBER: _ClassVar[int]
    ASPP_DROPOUT_RATE_FIELD_NUMBER: _ClassVar[int]
    DECODER_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    DECODER_CONV_TYPE_FIELD_NUMBER: _ClassVar[int]
    feature_key: str
    aspp_channels: int
    atrous_rates: _containers.RepeatedScalarFieldContainer[int]
    aspp_use_only_1x1_proj_conv: bool
    aspp_dropout_rate: float
    decoder_channels: int
    decoder_conv_type: str
    def __init__(self, feature_key: _Optional[str] = ..., aspp_channels: _Optional[int] = ..., atrous_rates: _Optional[_Iterable[int]] = ..., aspp_use_only_1x1_proj_conv: bool = ..., aspp_dropout_rate: _Optional[float] = ..., decoder_channels: _Optional[int] = ..., decoder_conv_type: _Optional[str] = ...) -> None: ...

class LowLevelOptions(_message.Message):
    __slots__ = ("feature_key", "channels_project")
    FEATURE_KEY_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_PROJECT_FIELD_NUMBER: _ClassVar[int]
    feature_key: str
    channels_project: int
    def __init__(self, feature_key: _Optional[str] = ..., channels_project: _Optional[int] = ...) -> None: ...

class HeadOptions(_message.Message):
    __slots__ = ("output_channels", "head_channels", "head_conv_type", "max_value_after_activation", "min_value_after_activation")
    OUTPUT_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    HEAD_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    HEAD_CONV_TYPE_FIELD_NUMBER: _ClassVar[int]
    MAX_VALUE_AFTER_ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    MIN_VALUE_AFTER_ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    output_channels: int
    head_channels: int
    head_conv_type: str
    max_value_after_activation: float
    min_value_after_activation: float
    def __init__(self, output_channels: _Optional[int] = ..., head_channels: _Optional[int] = ..., head_conv_type: _Optional[str] = ..., max_value_after_activation: _Optional[float] = ..., min_value_after_activation: _Optional[float] = ...) -> None: ...

class InstanceOptions(_message.Message):
    __slots__ = ("enable", "low_level_override", "instance_decoder_override", "center_head", "regression_head", "next_regression_head")
    ENABLE_FIELD_NUMBER: _ClassVar[int]
    LOW_LEVEL_OVERRIDE_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_DECODER_OVERRIDE_FIELD_NUMBER: _ClassVar[int]
    CENTER_HEAD_FIELD_NUMBER: _ClassVar[int]
    REGRESSION_HEAD_FIELD_NUMBER: _ClassVar[int]
    NEXT_REGRESSION_HEAD_FIELD_NUMBER: _ClassVar[int]
    enable: bool
    low_level_override: _containers.RepeatedCompositeFieldContainer[LowLevelOptions]
    instance_decoder_override: DecoderOptions
    center_head: HeadOptions
    regression_head: HeadOptions
    next_regression_head: HeadOptions
    def __init__(self, enable: bool = ..., low_level_override: _Optional[_Iterable[_Union[LowLevelOptions, _Mapping]]] = ..., instance_decoder_override: _Optional[_Union[DecoderOptions, _Mapping]] = ..., center_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., regression_head: _Optional[_Union[HeadOptions, _Mapping]] = ..., next_regression_head: _Optional[_Union[HeadOptions, _Mapping]] = ...) -> None: ...
