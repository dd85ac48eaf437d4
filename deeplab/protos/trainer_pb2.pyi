from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TrainerOptions(_message.Message):
    __slots__ = ("num_checkpoints_to_keep", "save_checkpoints_steps", "save_summaries_steps", "steps_per_loop", "loss_options", "solver_options", "seed", "precision", "save_histograms", "max_nonfinite_steps", "recompute_gradients", "accumulation_steps", "use_xla", "save_checkpoints_seconds")
    NUM_CHECKPOINTS_TO_KEEP_FIELD_NUMBER: _ClassVar[int]
    SAVE_CHECKPOINTS_STEPS_FIELD_NUMBER: _ClassVar[int]
    SAVE_SUMMARIES_STEPS_FIELD_NUMBER: _ClassVar[int]
    STEPS_PER_LOOP_FIELD_NUMBER: _ClassVar[int]
    LOSS_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SOLVER_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    SAVE_HISTOGRAMS_FIELD_NUMBER: _ClassVar[int]
    MAX_NONFINITE_STEPS_FIELD_NUMBER: _ClassVar[int]
    RECOMPUTE_GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATION_STEPS_FIELD_NUMBER: _ClassVar[int]
    USE_XLA_FIELD_NUMBER: _ClassVar[int]
    SAVE_CHECKPOINTS_SECONDS_FIELD_NUMBER: _ClassVar[int]
    num_checkpoints_to_keep: int
    save_checkpoints_steps: int
    save_summaries_steps: int
    steps_per_loop: int
    loss_options: LossOptions
    solver_options: SolverOptions
    seed: int
    precision: str
    save_histograms: bool
    max_nonfinite_steps: int
    recompute_gradients: bool
    accumulation_steps: int
    use_xla: bool
    save_checkpoints_seconds: int
    def __init__(self, num_checkpoints_to_keep: _Optional[int] = ..., save_checkpoints_steps: _Optional[int] = ..., save_summaries_steps: _Optional[int] = ..., steps_per_loop: _Optional[int] = ..., loss_options: _Optional[_Union[LossOptions, _Mapping]] = ..., solver_options: _Optional[_Union[SolverOptions, _Mapping]] = ..., seed: _Optional[int] = ..., precision: _Optional[str] = ..., save_histograms: bool = ..., max_nonfinite_steps: _Optional[int] = ..., recompute_gradients: bool = ..., accumulation_steps: _Optional[int] = ..., use_xla: bool = ..., save_checkpoints_seconds: _Optional[int] = ...) -> None: ...

class SolverOptions(_message.Message):
    __slots__ = ("training_number_of_steps", "optimizer", "weight_decay", "adamw_weight_decay", "use_gradient_clipping", "clip_gradient_norm", "base_learning_rate", "backbone_learning_rate_multiplier", "backbone_layer_decay", "backbone_tuned_blocks", "learning_policy", "poly_learning_power", "poly_end_learning_rate", "warmup_steps", "backbone_warmup_steps", "use_sync_batchnorm", "batchnorm_momentum", "batchnorm_epsilon", "frozen_batchnorm", "ema_decay")
    TRAINING_NUMBER_OF_STEPS_FIELD_NUMBER: _ClassVar[int]
    OPTIMIZER_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_DECAY_FIELD_NUMBER: _ClassVar[int]
    ADAMW_WEIGHT_DECAY_FIELD_NUMBER: _ClassVar[int]
    USE_GRADIENT_CLIPPING_FIELD_NUMBER: _ClassVar[int]
    CLIP_GRADIENT_NORM_FIELD_NUMBER: _ClassVar[int]
    BASE_LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_LEARNING_RATE_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_LAYER_DECAY_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_TUNED_BLOCKS_FIELD_NUMBER: _ClassVar[int]
    LEARNING_POLICY_FIELD_NUMBER: _ClassVar[int]
    POLY_LEARNING_POWER_FIELD_NUMBER: _ClassVar[int]
    POLY_END_LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    WARMUP_STEPS_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_WARMUP_STEPS_FIELD_NUMBER: _ClassVar[int]
    USE_SYNC_BATCHNORM_FIELD_NUMBER: _ClassVar[int]
    BATCHNORM_MOMENTUM_FIELD_NUMBER: _ClassVar[int]
    BATCHNORM_EPSILON_FIELD_NUMBER: _ClassVar[int]
    FROZEN_BATCHNORM_FIELD_NUMBER: _ClassVar[int]
    EMA_DECAY_FIELD_NUMBER: _ClassVar[int]
    training_number_of_steps: int
    optimizer: str
    weight_decay: float
    adamw_weight_decay: float
    use_gradient_clipping: bool
    clip_gradient_norm: float
    base_learning_rate: float
    backbone_learning_rate_multiplier: float
    backbone_layer_decay: float
    backbone_tuned_blocks: int
    learning_policy: str
    poly_learning_power: float
    poly_end_learning_rate: float
    warmup_steps: int
    backbone_warmup_steps: int
    use_sync_batchnorm: bool
    batchnorm_momentum: float
    batchnorm_epsilon: float
    frozen_batchnorm: str
    ema_decay: float
    def __init__(self, training_number_of_steps: _Optional[int] = ..., optimizer: _Optional[str] = ..., weight_decay: _Optional[float] = ..., adamw_weight_decay: _Optional[float] = ..., use_gradient_clipping: bool = ..., clip_gradient_norm: _Optional[float] = ..., base_learning_rate: _Optional[float] = ..., backbone_learning_rate_multiplier: _Optional[float] = ..., backbone_layer_decay: _Optional[float] = ..., backbone_tuned_blocks: _Optional[int] = ..., learning_policy: _Optional[str] = ..., poly_learning_power: _Optional[float] = ..., poly_end_learning_rate: _Optional[float] = ..., warmup_steps: _Optional[int] = ..., backbone_warmup_steps: _Optional[int] = ..., use_sync_batchnorm: bool = ..., batchnorm_momentum: _Optional[float] = ..., batchnorm_epsilon: _Optional[float] = ..., frozen_batchnorm: _Optional[str] = ..., ema_decay: _Optional[float] = ...) -> None: ...

class LossOptions(_message.Message):
    __slots__ = ("semantic_loss", "center_loss", "regression_loss", "pq_style_loss", "mask_id_cross_entropy_loss", "instance_discrimination_loss", "dice_loss", "box_loss", "quality_loss", "class_loss", "mask_loss", "motion_loss", "next_regression_loss", "depth_loss")
    class SingleLossOptions(_message.Message):
        __slots__ = ("name", "weight", "top_k_percent")
        NAME_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_FIELD_NUMBER: _ClassVar[int]
        TOP_K_PERCENT_FIELD_NUMBER: _ClassVar[int]
        name: str
        weight: float
        top_k_percent: float
        def __init__(self, name: _Optional[str] = ..., weight: _Optional[float] = ..., top_k_percent: _Optional[float] = ...) -> None: ...
    SEMANTIC_LOSS_FIELD_NUMBER: _ClassVar[int]
    CENTER_LOSS_FIELD_NUMBER: _ClassVar[int]
    REGRESSION_LOSS_FIELD_NUMBER: _ClassVar[int]
    PQ_STYLE_LOSS_FIELD_NUMBER: _ClassVar[int]
    MASK_ID_CROSS_ENTROPY_LOSS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_DISCRIMINATION_LOSS_FIELD_NUMBER: _ClassVar[int]
    DICE_LOSS_FIELD_NUMBER: _ClassVar[int]
    BOX_LOSS_FIELD_NUMBER: _ClassVar[int]
    QUALITY_LOSS_FIELD_NUMBER: _ClassVar[int]
    CLASS_LOSS_FIELD_NUMBER: _ClassVar[int]
    MASK_LOSS_FIELD_NUMBER: _ClassVar[int]
    MOTION_LOSS_FIELD_NUMBER: _ClassVar[int]
    NEXT_REGRESSION_LOSS_FIELD_NUMBER: _ClassVar[int]
    DEPTH_LOSS_FIELD_NUMBER: _ClassVar[int]
    semantic_loss: LossOptions.SingleLossOptions
    center_loss: LossOptions.SingleLossOptions
    regression_loss: LossOptions.SingleLossOptions
    pq_style_loss: LossOptions.SingleLossOptions
    mask_id_cross_entropy_loss: LossOptions.SingleLossOptions
    instance_discrimination_loss: LossOptions.SingleLossOptions
    dice_loss: LossOptions.SingleLossOptions
    box_loss: LossOptions.SingleLossOptions
    quality_loss: LossOptions.SingleLossOptions
    class_loss: LossOptions.SingleLossOptions
    mask_loss: LossOptions.SingleLossOptions
    motion_loss: LossOptions.SingleLossOptions
    next_regression_loss: LossOptions.SingleLossOptions
    depth_loss: LossOptions.SingleLossOptions
    def __init__(self, semantic_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., center_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., regression_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., pq_style_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., mask_id_cross_entropy_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., instance_discrimination_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., dice_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., box_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., quality_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., class_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., mask_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., motion_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., next_regression_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ..., depth_loss: _Optional[_Union[LossOptions.SingleLossOptions, _Mapping]] = ...) -> None: ...
