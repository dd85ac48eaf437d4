"""TFRecord shards in DeepLab2's layout, read at random through an index of offsets."""

import concurrent.futures
import contextlib
import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from deeplab.datasets.files import gfile
from deeplab.datasets.images import decode_image, peek_image, segment_ids
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Example, Frame, Source
from deeplab.errors import DataError, blaming
from deeplab.ops.runs import distinct

# A record is: its length, the length's checksum, the content, the content's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")

IMAGE = "image/encoded"
NAME = "image/filename"
HEIGHT = "image/height"
WIDTH = "image/width"
LABEL = "image/segmentation/class/encoded"
LABEL_FORMAT = "image/segmentation/class/format"
SEQUENCE = "video/sequence_id"
FRAME = "video/frame_id"
DEPTH = "image/depth/encoded"
_NEIGHBOUR_PREFIXES = {-1: "prev_", 1: "next_"}
# Our additions, which DeepLab2 passes over. Segments are stored only where the label loses some.
IMAGE_ID = "image/source_id"
SEGMENTS = "image/segments/encoded"
SEGMENT_CLASSES = "image/segments/class"
SEGMENT_CROWD = "image/segments/is_crowd"


class RecordSource(Source):
    """Photos with labels stored as raw int32, or as a PNG of classes alone."""

    def __init__(self, paths: Sequence[str], info: DatasetInfo, *, labelled: bool = True) -> None:
        self.info = info
        self._labelled = labelled
        with concurrent.futures.ThreadPoolExecutor(max_workers=32) as pool:
            self._records = [
                (path, number, span)
                for path, spans in zip(paths, pool.map(_index_shard, paths), strict=True)
                for number, span in enumerate(spans, start=1)
            ]
        self._frames: dict[int, Frame] = {}
        with contextlib.suppress(DataError, IndexError):  # Reading the example reports those.
            first = self._features(0).feature
            self.is_video, self.has_depth = SEQUENCE in first, labelled and DEPTH in first

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Example:
        with self._reading(index) as features:
            return self._example(features)

    def stored_neighbour(self, index: int, direction: int) -> Example | None:
        prefix = _NEIGHBOUR_PREFIXES[direction]
        with self._reading(index) as features:
            return self._example(features, prefix) if prefix + IMAGE in features.feature else None

    def frame(self, index: int) -> Frame:
        """Records without a frame number count in the order in which they are stored."""
        if index not in self._frames:
            with self._reading(index) as features:
                number = b"".join(features.feature[FRAME].bytes_list.value)
                sequence = _bytes(features, SEQUENCE).decode(errors="replace")
            self._frames[index] = Frame(sequence, int(number) if number.isdigit() else index)
        return self._frames[index]

    def depth(self, index: int) -> np.ndarray:
        with self._reading(index) as features:
            content = _bytes(features, DEPTH)
            size = [int(*features.feature[key].int64_list.value) for key in (HEIGHT, WIDTH)]
            if len(content) != 4 * size[0] * size[1]:
                raise DataError("its depth is not raw int32 of the photo's size.")
            return np.frombuffer(content, "<i4").reshape(size)

    def place(self, index: int) -> str:
        path, number, _ = self._records[index]
        return f"{path}, record {number}"

    def image_id(self, index: int) -> str:
        stored = self._features(index).feature[IMAGE_ID].bytes_list.value
        return stored[0].decode(errors="replace") if stored else super().image_id(index)

    def encoded_photo(self, index: int) -> bytes:
        return _bytes(self._features(index), IMAGE)

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        features = self._features(index)
        if SEGMENTS not in features.feature:
            return super().truth(index, label)
        pixels = segment_ids(decode_image(_bytes(features, SEGMENTS), self.place(index)))
        classes, crowd = (
            np.array(features.feature[key].int64_list.value)
            for key in (SEGMENT_CLASSES, SEGMENT_CROWD)
        )
        return Segmentation(pixels, np.arange(len(classes)) + 1, classes, crowd.astype(bool))

    def _features(self, index: int) -> tf.train.Features:
        path, _, span = self._records[index]
        return _read_record(path, *span)

    @contextlib.contextmanager
    def _reading(self, index: int) -> Iterator[tf.train.Features]:
        with blaming(self.place(index)):
            features = self._features(index)
            name = _bytes(features, NAME).decode(errors="replace")
        with blaming(f"{self.place(index)} ({name})"):
            yield features

    def _example(self, features: tf.train.Features, prefix: str = "") -> Example:
        name = _bytes(features, NAME).decode(errors="replace")
        image = _decode_photo(_bytes(features, prefix + IMAGE))
        if not self._labelled:
            return self.unlabelled(name, image)
        label = self._decode_label(features, prefix + LABEL, image.shape[:2])
        check_label(label, self.info)
        return Example(name, image, label)

    def _decode_label(
        self, features: tf.train.Features, label_key: str, size: tuple[int, ...]
    ) -> np.ndarray:
        if label_key not in features.feature:
            raise DataError(
                "it has no label. To predict on such a split, set decode_groundtruth_label: false."
            )
        content = _bytes(features, label_key)
        if LABEL_FORMAT in features.feature and _bytes(features, LABEL_FORMAT) == b"png":
            label = _decode_classes(content).astype(np.int32) * self.info.label_divisor
            if label.shape == size:
                return label
        elif len(content) == 4 * size[0] * size[1]:
            stated = [list(features.feature[key].int64_list.value) for key in (HEIGHT, WIDTH)]
            if stated == [[side] for side in size]:
                return np.frombuffer(content, "<i4").reshape(size)
        raise DataError(
            f"its label does not have the photo's size, {size[0]} x {size[1]}. Convert it again, "
            "with the photo stored upright."
        )


def check_label(label: np.ndarray, info: DatasetInfo) -> None:
    """Refuses values that no class of `info` accounts for."""
    for value in distinct(label).tolist():
        number, instance = divmod(value, info.label_divisor)
        if number == info.ignore_label:
            continue
        reading = f"label {value} is class {number}, instance {instance}"
        void = f"Void is {info.ignore_label} x {info.label_divisor} = {info.void_label}."
        if not 0 <= number < info.num_classes:
            raise DataError(f"{reading}, but classes run from 0 to {info.num_classes - 1}. {void}")
        if instance and not info.is_thing[number]:
            raise DataError(
                f"{reading}, but {info.categories[number].name!r} is stuff and has no instances. "
                f"A label is class x {info.label_divisor} + instance. {void}"
            )


def _checksum(content: bytes) -> int:
    """TFRecord's masked CRC-32C."""
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _index_shard(path: str) -> list[tuple[int, int]]:
    """The offset and length of each record's content, from the headers alone."""
    spans: list[tuple[int, int]] = []
    try:
        with gfile.GFile(path, "rb") as file:
            size, offset = file.size(), 0
            while offset < size:
                file.seek(offset)
                header = file.read(_HEADER.size)
                length, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
                if len(header) == _HEADER.size and checksum != _checksum(header[:8]):
                    raise DataError(
                        f"{path} is damaged at record {len(spans) + 1}. Copy or convert it again."
                        if spans
                        else f"{path} is not an uncompressed TFRecord file or a .json file."
                    )
                spans.append((offset + _HEADER.size, length))
                offset += _HEADER.size + length + _FOOTER.size
    except tf.errors.OpError as error:
        raise DataError(f"{path} cannot be read: {error.message}") from None
    if offset > size:
        raise DataError(
            f"{path} is truncated: record {len(spans)} is incomplete. Copy or convert it again."
        )
    return spans


def _read_record(path: str, offset: int, length: int) -> tf.train.Features:
    try:
        with gfile.GFile(path, "rb") as file:
            file.seek(offset)
            content, footer = file.read(length), file.read(_FOOTER.size)
    except tf.errors.OpError as error:
        raise DataError(f"it cannot be read: {error.message}") from None
    if footer != _FOOTER.pack(_checksum(content)):
        raise DataError("it fails its checksum. Copy or convert the file again.")
    try:
        return tf.train.Example.FromString(content).features
    except DecodeError:
        raise DataError("it is not a tf.train.Example.") from None


def _bytes(features: tf.train.Features, key: str) -> bytes:
    values = features.feature[key].bytes_list.value
    if not values:
        raise DataError(f"it has no {key!r} feature. docs/data.md describes the layout.")
    return values[0]


def _decode_photo(content: bytes) -> np.ndarray:
    """Decodes with TensorFlow, whose JPEG pixels differ slightly from Pillow's."""
    peek_image(content, "its photo")
    try:
        image = tf.raw_ops.DecodeImage(contents=content, channels=3, expand_animations=False)
    except tf.errors.OpError:
        raise DataError("its image cannot be decoded. Convert it again.") from None
    return image.numpy()


def _decode_classes(content: bytes) -> np.ndarray:
    # Pillow, because TensorFlow would turn a palette's indices into grey values.
    classes = np.asarray(decode_image(content, "its label"))
    if classes.ndim != 2:
        raise DataError("its PNG label is in colour. Store each pixel's class in one channel.")
    return classes
