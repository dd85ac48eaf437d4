"""The whole of a `Predictor` as one TensorFlow function."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from deeplab.inference.predictor import Predictor, map_present, state_spec, undo_fit
from deeplab.ops.resize import resize_output
from deeplab.types import Size

INPUT = "input_tensor"

Runner = Callable[[np.ndarray], Mapping[str, np.ndarray]]
"""An exported model in its own runtime. That of a video model keeps its state between calls."""


def initial_state(predictor: Predictor) -> dict[str, tf.Tensor]:
    """A video model's state before a sequence, by the names under which it goes in and out."""
    return _by_name(predictor.tracker.start(predictor.fit.size)) if predictor.tracker else {}


def trace(
    predictor: Predictor, size: Size | None = None, *, pixel_outputs: bool = False
) -> tf.types.experimental.PolymorphicFunction:
    """From uint8 [H, W, 3], and any state, to [1, H, W] maps under DeepLab2's names."""
    architecture, tracker, fit = predictor.architecture, predictor.tracker, predictor.fit

    def predict(input_tensor: tf.Tensor, state: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        image_size = size or tf.shape(input_tensor)[:2]
        image, fitted = fit.image(tf.cast(input_tensor, tf.float32))
        if size:
            fitted = fixed_fit
        network_input = image
        if tracker:
            before = tf.nest.pack_sequence_as(tracker.start(fit.size), [state[n] for n in specs])
            network_input = tracker.network_input(image, before)
        outputs = map_present(operator.itemgetter(0), predictor.forward(network_input[None]))
        maps = architecture.postprocess(outputs, fit.size)
        if tracker:
            maps, after = tracker.track(image, outputs, maps, before)
            state = _by_name(after)
        maps = undo_fit(maps, fitted, image_size)
        named = {"semantic_pred": maps.semantic, "semantic_scores": maps.class_score}
        if maps.category is not None and maps.instance is not None:
            divisor = architecture.info.label_divisor
            wrapped = tf.where(maps.instance > 0, (maps.instance - 1) % (divisor - 1) + 1, 0)
            named["panoptic_pred"] = maps.category * divisor + wrapped
            named |= {"instance_pred": maps.instance, "instance_scores": maps.instance_score}
        for name, values in architecture.pixel_outputs(outputs).items() if pixel_outputs else []:
            named[name] = resize_output(name, values[None, : fitted[0], : fitted[1]], image_size)[0]
        if maps.depth is not None:
            named["depth_pred"] = maps.depth
        return {**{name: values[None] for name, values in named.items()}, **state}

    fixed_fit = size and tuple(fit.fitted_size(tf.constant(size)).numpy().tolist())
    spec = tf.TensorSpec([*(size or (None, None)), 3], tf.uint8, INPUT)
    specs = {
        name: tf.TensorSpec.from_spec(part, name)
        for name, part in state_spec(initial_state(predictor)).items()
    }
    if tracker:
        return tf.function(predict, input_signature=[spec, specs], autograph=False)
    return tf.function(
        lambda input_tensor: predict(input_tensor, {}), input_signature=[spec], autograph=False
    )


def _by_name(state: Any) -> dict[str, tf.Tensor]:
    """The tensors of nested NamedTuples, in order."""
    named: dict[str, tf.Tensor] = {}
    for name, value in state._asdict().items():
        named |= _by_name(value) if isinstance(value, tuple) else {f"state_{name}": value}
    return named
