"""The whole of a `Predictor` as one TensorFlow function."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from deeplab.datasets.bands import Bands
from deeplab.inference.chain import InferenceChain, restore_size
from deeplab.inference.predictor import Predictor
from deeplab.types import Size

INPUT = "input_tensor"

Runner = Callable[[np.ndarray], Mapping[str, np.ndarray]]
"""An exported model in its own runtime. That of a video model keeps its state between calls."""


def initial_state(predictor: Predictor) -> dict[str, tf.Tensor]:
    """A video model's state before a sequence, by the names under which it goes in and out."""
    return _by_name(predictor.chain.start())


def input_type(bands: Bands) -> str:
    return "float32" if bands.white else "uint8"


def trace(
    predictor: Predictor,
    size: Size | None = None,
    *,
    pixel_outputs: bool = False,
    infer: Callable[[tf.Tensor], Any] | None = None,
) -> tf.types.experimental.PolymorphicFunction:
    """From a photo as it is stored, and any state, to [1, H, W] maps under DeepLab2's names.

    Several traces can share the network, as one `infer`.
    """
    model = predictor.model
    chain = InferenceChain(model, predictor.settings)  # With nothing compiled for this machine.

    def predict(input_tensor: tf.Tensor, state: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        image_size = size or tf.shape(input_tensor)[:2]
        before = tf.nest.pack_sequence_as(chain.start(), [state[name] for name in specs])
        prepared = chain.prepare(_in_bands(input_tensor, model.bands), before)
        if size:  # These formats need every shape to be a constant.
            prepared = prepared._replace(used_size=used_size)
        ((outputs, maps),) = (infer or chain.infer)(prepared.network_input[None])
        maps, used, after = chain.finish(prepared, outputs, maps, before, image_size)
        maps = restore_size(maps, used, image_size, model.grid)
        named = {"semantic_pred": maps.semantic, "semantic_scores": maps.class_score}
        if maps.category is not None and maps.instance is not None:
            divisor = model.info.label_divisor
            wrapped = tf.where(maps.instance > 0, (maps.instance - 1) % (divisor - 1) + 1, 0)
            named["panoptic_pred"] = maps.category * divisor + wrapped
            named |= {"instance_pred": maps.instance, "instance_scores": maps.instance_score}
        if maps.segment_score is not None:
            named["segment_scores"] = maps.segment_score
        if pixel_outputs:
            named |= model.pixel_outputs(outputs, prepared.used_size, image_size)
        if maps.depth is not None:
            named["depth_pred"] = maps.depth
        return {**{name: values[None] for name, values in named.items()}, **_by_name(after)}

    used_size = size and tuple(chain.resize.fitted_size(tf.constant(size)).numpy().tolist())
    spec = tf.TensorSpec(
        [*(size or (None, None)), model.bands.stored], input_type(model.bands), INPUT
    )
    specs = {n: tf.TensorSpec.from_spec(s, n) for n, s in _by_name(chain.state_spec()).items()}
    if model.tracker:
        return tf.function(predict, input_signature=[spec, specs], autograph=False)
    return tf.function(
        lambda input_tensor: predict(input_tensor, {}), input_signature=[spec], autograph=False
    )


def _in_bands(photo: tf.Tensor, bands: Bands) -> tf.Tensor:
    """What `Bands` does to an array, in float32."""
    values = tf.cast(photo, tf.float32)
    if bands.order != list(range(bands.stored)):
        values = tf.gather(values, bands.order, axis=2)
    if not bands.white:
        return values
    black, gain = bands.stretch
    scaled = (values - black) * gain + 0.5
    return tf.floor(tf.minimum(tf.where(scaled > 0, scaled, 0.0), 255.0))


def _by_name(state: Any) -> dict[str, tf.Tensor]:
    """The tensors of nested NamedTuples, in order."""
    named: dict[str, tf.Tensor] = {}
    for name, value in state._asdict().items() if state else ():
        named |= _by_name(value) if isinstance(value, tuple) else {f"state_{name}": value}
    return named
