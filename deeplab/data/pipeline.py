"""`tf.data` pipelines over a `Source`."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from deeplab.data.augment import Augmentation
from deeplab.data.copy_paste import PADDING, CopyPaste
from deeplab.data.exit_gate import exit_gate
from deeplab.datasets.source import Example, Source
from deeplab.errors import DataError, UserError
from deeplab.ops.quiet import start_xla
from deeplab.ops.randomness import derive
from deeplab.types import Batch, EvalBatch

_FAULT = re.compile(r"<data fault ([0-9a-f]+)>")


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
    context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """An endless stream of `Batch`es, each holding one replica's share of `steps_per_batch` steps.

    The n-th crop of a run depends only on `seed` and n. So a resumed run continues the stream
    from `first_step` at no cost, and any number of workers together read the same stream.
    """
    context = context or tf.distribute.InputContext()
    info = source.info
    start_xla()  # Cropping is compiled.

    def crop_at(position: tf.Tensor) -> Batch:
        crop_seed = derive(tf.constant([seed, 0]), position)
        layers = (source.frames_per_clip, source.label_layers)
        _, image, label = _read(_shuffled(source, seed, stream=0), position, *layers)
        image, label = augmentation(image, label, crop_seed, padding_label=info.void_label)
        if copy_paste:
            _, donor_image, donor_label = _read(_shuffled(source, seed, stream=1), position)
            donor = augmentation(
                donor_image,
                donor_label,
                derive(crop_seed, -1),
                padding_label=PADDING,
                zoom=copy_paste.scale,
            )
            image, label = copy_paste((image, label), donor, info, derive(crop_seed, -2))
        return Batch(image, label if keep_instances else label - label % info.label_divisor)

    share, replica_batch = (
        batch_size // context.num_input_pipelines,
        context.get_per_replica_batch_size(batch_size),
    )
    own = context.input_pipeline_id * share + np.arange(share).reshape(-1, 1, replica_batch)
    own = (own + batch_size * np.arange(steps_per_batch)[:, None]).ravel()  # Replica by replica.
    steps = tf.data.Dataset.counter(first_step, steps_per_batch)
    positions = steps.map(_plain(lambda step: step * batch_size + own)).unbatch()
    crops = positions.map(_plain(crop_at), tf.data.AUTOTUNE, deterministic=True)
    batches = crops.batch(steps_per_batch * replica_batch, drop_remainder=True)
    # `repeat` shows a strategy that there is no end, for which it would check at every step.
    return batches.repeat().prefetch(tf.data.AUTOTUNE)


def evaluation_batches(
    source: Source, *, batch_size: int, keep_instances: bool = True
) -> tf.data.Dataset:
    """One pass of `EvalBatch`es, in order. The last may be short."""

    def example_at(index: tf.Tensor) -> EvalBatch:
        name, image, label = _read(source.__getitem__, index)
        if not keep_instances:
            label -= label % source.info.label_divisor
        return EvalBatch(image, label, tf.shape(label), name, index)

    indices = tf.data.Dataset.range(len(source))
    examples = indices.map(_plain(example_at), tf.data.AUTOTUNE, deterministic=True)
    return examples.padded_batch(batch_size).prefetch(2)


@contextlib.contextmanager
def data_errors() -> Iterator[None]:
    """Raises a source's `DataError` as itself, instead of as the op error that carries it."""
    try:
        yield
    except tf.errors.OpError as error:
        if fault := _FAULT.search(error.message):
            raise DataError(bytes.fromhex(fault[1]).decode()) from None
        raise


def _shuffled(source: Source, seed: int, stream: int) -> Callable[[int], Example]:
    """The example at each position of endless epochs, every one in an order of its own."""

    @functools.lru_cache(maxsize=4)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch, stream]).permutation(len(source))

    def example_at(position: int) -> Example:
        epoch, offset = divmod(position, len(source))
        return source.clip(int(order(epoch)[offset]))

    return example_at


def _read(
    read: Callable[[int], Example], index: tf.Tensor, frames: int = 1, label_layers: int = 1
) -> tuple[tf.Tensor, ...]:
    """The example as tensors. Decoders release the GIL, so calls run in parallel."""
    gate = exit_gate()

    def arrays(index: np.ndarray) -> tuple[object, ...]:
        try:
            with gate.reading():
                return "", *read(int(index))
        except UserError as error:
            # In hexadecimal, because the assertion would escape quotes and accents.
            fault = f"<data fault {str(error).encode(errors='replace').hex()}>"
            return fault, "", np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1), np.int32)

    types = (tf.string, tf.string, tf.uint8, tf.int32)
    fault, *example = tf.numpy_function(arrays, [index], types, stateful=False)
    with tf.control_dependencies([tf.debugging.Assert(fault == "", [fault])]):
        label_shape = (None, None, label_layers)[: 2 + (label_layers > 1)]
        shapes = ((), (None, None, 3 * frames), label_shape)
        return tuple(map(tf.ensure_shape, example, shapes))


_plain = tf.autograph.experimental.do_not_convert
