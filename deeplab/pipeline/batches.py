"""`tf.data` pipelines over a `Source`."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deeplab.datasets.source import Source
from deeplab.errors import DataError, UserError
from deeplab.ops.randomness import derive
from deeplab.pipeline.allocator import keep_freed_memory
from deeplab.pipeline.augment import Augmentation
from deeplab.pipeline.copy_paste import PADDING, CopyPaste
from deeplab.pipeline.echo import Echo
from deeplab.pipeline.exit_gate import exit_gate
from deeplab.types import AnyBatch, Batch, EncodedBatch, EvalBatch, VideoBatch

_THREADS, _BATCHES_AHEAD = os.cpu_count() or 1, 4
_FAULT = re.compile(r"<data fault ([0-9a-f]+)>")
_NAME = tf.TensorSpec([], tf.string)


def training_batches(
    source: Source,
    augmentation: Augmentation,
    *,
    batch_size: int,
    seed: int = 0,
    first_step: int = 0,
    steps_per_batch: int = 1,
    keep_instances: bool = True,
    copy_paste: CopyPaste | None = None,
    echo: Echo | None = None,
    encode: Callable[[tf.Tensor], tf.Tensor] | None = None,
    context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """An endless stream of `Batch`es, each holding one replica's share of `steps_per_batch` steps.

    The n-th crop of a run depends only on `seed` and n. So a resumed run continues the stream
    from `first_step` at no cost, and any number of workers together read the same stream.
    With `encode`, which gives one image's tokens, the batches are `EncodedBatch`es.
    """
    context = context or tf.distribute.InputContext()
    info = source.info
    keep_freed_memory()

    def crop_at(position: tf.Tensor) -> AnyBatch:
        crop = _draw(source, augmentation, seed, position, 0, info.void_label)
        if copy_paste:
            donor = _draw(source, augmentation, seed, position, 1, PADDING, copy_paste.scale)
            crop = Batch(*copy_paste(crop, donor, info, derive(tf.constant([seed, 0]), position)))
        if not keep_instances:
            crop = crop._replace(label=crop.label - crop.label % info.label_divisor)
        return EncodedBatch(crop.image, crop.label, encode(crop.image)) if encode else crop

    share, replica_batch = (
        batch_size // context.num_input_pipelines,
        context.get_per_replica_batch_size(batch_size),
    )
    own = context.input_pipeline_id * share + np.arange(share).reshape(-1, 1, replica_batch)
    own = (own + batch_size * np.arange(steps_per_batch)[:, None]).ravel()  # Replica by replica.
    steps = tf.data.Dataset.counter(first_step, steps_per_batch)
    positions = steps.map(_plain(lambda step: step * batch_size + own)).unbatch()
    if echo:
        positions = positions.map(_plain(lambda position: echo.crop_number(position, seed)))
    crops = positions.map(
        _plain(echo.cached(crop_at) if echo else crop_at), _THREADS, deterministic=True
    )
    batches = crops.batch(steps_per_batch * replica_batch, drop_remainder=True)
    # `repeat` shows a strategy that there is no end, for which it would check at every step.
    return _untuned(batches.repeat().prefetch(_BATCHES_AHEAD))


def evaluation_batches(
    source: Source, *, batch_size: int, keep_instances: bool = True
) -> tf.data.Dataset:
    """One pass of `EvalBatch`es, in order. The last may be short."""

    def example_at(index: tf.Tensor) -> EvalBatch:
        name, image, label = _read(source.__getitem__, index, [_NAME, *_frame(source)])
        if not keep_instances:
            label -= label % source.info.label_divisor
        return EvalBatch(image, label, tf.shape(label), name, index)

    indices = tf.data.Dataset.range(len(source))
    examples = indices.map(_plain(example_at), _THREADS, deterministic=True)
    return _untuned(examples.padded_batch(batch_size).prefetch(_BATCHES_AHEAD))


@contextlib.contextmanager
def data_errors() -> Iterator[None]:
    """Raises a source's `DataError` as itself, instead of as the op error that carries it."""
    try:
        yield
    except tf.errors.OpError as error:
        if fault := _FAULT.search(error.message):
            raise DataError(bytes.fromhex(fault[1]).decode()) from None
        raise


def _untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Deleting an iterator would wait for the tuner's thread, which sleeps for up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _draw(
    source: Source,
    augmentation: Augmentation,
    seed: int,
    position: tf.Tensor,
    stream: int,
    padding_label: int,
    zoom: float = 1.0,
) -> Any:
    """The crop at a position of endless epochs, every one in an order of its own."""

    @functools.lru_cache(maxsize=4)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch, stream]).permutation(len(source))

    def arrays_at(position: int) -> Sequence[np.ndarray]:
        epoch, offset = divmod(position, len(source))
        clip = source.clip(int(order(epoch)[offset]))
        # NumPy ignores a final 0, which would repeat the seed of `order`.
        rng = np.random.default_rng([seed, epoch, stream, 1 + offset])
        return augmentation(clip, rng, padding_label=padding_label, zoom=zoom)

    frame = _frame(source, augmentation.crop)
    if not source.has_neighbours:
        return Batch(*_read(arrays_at, position, frame))
    return VideoBatch(*_read(arrays_at, position, frame * 2 + frame[1:] * source.has_depth))


def _frame(source: Source, size: Sequence[int | None] = (None, None)) -> list[tf.TensorSpec]:
    """An image and its label."""
    return [tf.TensorSpec([*size, source.channels], tf.uint8), tf.TensorSpec(size, tf.int32)]


def _read(
    read: Callable[[int], Sequence[object]], index: tf.Tensor, specs: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    """Arrays as tensors. Decoders and OpenCV release the GIL, so calls run in parallel."""
    gate = exit_gate()
    blanks = ["" if s.dtype == tf.string else np.zeros((), s.dtype.as_numpy_dtype) for s in specs]

    def arrays(index: np.ndarray) -> tuple[object, ...]:
        try:
            with gate.reading():
                return "", *read(int(index))
        except UserError as error:
            # In hexadecimal, because the assertion would escape quotes and accents.
            return f"<data fault {str(error).encode(errors='replace').hex()}>", *blanks

    types = [tf.string, *(spec.dtype for spec in specs)]
    fault, *values = tf.numpy_function(arrays, [index], types, stateful=False)
    with tf.control_dependencies([tf.debugging.Assert(fault == "", [fault])]):
        return [tf.ensure_shape(v, spec.shape) for v, spec in zip(values, specs, strict=True)]


_plain = tf.autograph.experimental.do_not_convert
