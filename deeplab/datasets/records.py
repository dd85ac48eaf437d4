"""TFRecord shards in DeepLab2's layout, read at random through an index of offsets."""

import contextlib
import io
from collections.abc import Iterator, Sequence

import numpy as np
import simplejpeg

from deeplab.datasets.identity import PhotoId
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.rle import distinct
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.shards import IMAGE, NAME, IndexEntry, index_shard, read_record
from deeplab.datasets.source import Example, Frame, Source
from deeplab.errors import DataError, error_context
from deeplab.io.images import decode_image, decode_segment_ids, peek_image
from deeplab.io.index import FileIndex
from deeplab.io.photos import decode_photo
from deeplab.protos.record_pb2 import Record

HEIGHT = "image/height"
WIDTH = "image/width"
LABEL = "image/segmentation/class/encoded"
LABEL_FORMAT = "image/segmentation/class/format"
DEPTH = "image/depth/encoded"
_NEIGHBOUR_PREFIXES = {-1: "prev_", 1: "next_"}
# Our additions, which DeepLab2 passes over. Segments are stored only where the label loses some.
IMAGE_ID = "image/source_id"
SEGMENTS = "image/segments/encoded"
SEGMENT_CLASSES = "image/segments/class"
SEGMENT_CROWD = "image/segments/is_crowd"


class RecordSource(Source):
    """Photos with labels stored as raw int32, or as a PNG of classes alone."""

    def __init__(
        self,
        paths: Sequence[str],
        info: DatasetInfo,
        *,
        labelled: bool = True,
        index: FileIndex | None = None,
    ) -> None:
        self.info, self.origins, self._labelled = info, paths, labelled
        self._records = [
            (path, number, IndexEntry(*entry))
            for path, entries in zip(
                paths, (index or FileIndex()).facts(paths, index_shard), strict=True
            )
            for number, entry in enumerate(entries, start=1)
        ]
        self.is_video = bool(self._records) and self._records[0][2].sequence is not None
        with contextlib.suppress(DataError, IndexError):  # Reading the example reports those.
            self.has_depth = labelled and DEPTH in self._features(0).feature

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
        entry = self._records[index][2]
        return Frame(entry.sequence or "", int(entry.frame) if entry.frame.isdecimal() else index)

    def identify(self, index: FileIndex) -> list[PhotoId]:
        return [
            PhotoId.of(entry.digest, entry.name, self.frame(n) if self.is_video else None)
            for n, (_, _, entry) in enumerate(self._records)
        ]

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
        pixels = decode_segment_ids(_bytes(features, SEGMENTS), self.place(index))
        classes, crowd = (
            np.array(features.feature[key].int64_list.value)
            for key in (SEGMENT_CLASSES, SEGMENT_CROWD)
        )
        return Segmentation(pixels, np.arange(len(classes)) + 1, classes, crowd.astype(bool))

    def _features(self, index: int) -> Record.Features:
        path, _, entry = self._records[index]
        return read_record(path, entry)

    @contextlib.contextmanager
    def _reading(self, index: int) -> Iterator[Record.Features]:
        with error_context(self.place(index)):
            features = self._features(index)
            name = _bytes(features, NAME).decode(errors="replace")
        with error_context(f"{self.place(index)} ({name})"):
            yield features

    def _example(self, features: Record.Features, prefix: str = "") -> Example:
        name = _bytes(features, NAME).decode(errors="replace")
        image = _decode_photo(
            _bytes(features, prefix + IMAGE), is_ours=IMAGE_ID in features.feature
        )
        if not self._labelled:
            return self.unlabelled(name, image)
        label = self._decode_label(features, prefix + LABEL, image.shape[:2])
        check_label(label, self.info)
        return Example(name, image, label)

    def _decode_label(
        self, features: Record.Features, label_key: str, size: tuple[int, ...]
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


def _bytes(features: Record.Features, key: str) -> bytes:
    values = features.feature[key].bytes_list.value
    if not values:
        raise DataError(f"it has no {key!r} feature. docs/data.md describes the layout.")
    return values[0]


def _decode_photo(content: bytes, *, is_ours: bool) -> np.ndarray:
    """A photo that `convert` stored gives the pixels that its file gave.

    DeepLab2's JPEGs are decoded as it did, with libjpeg's fast and slightly rough transform.
    """
    if is_ours or not content.startswith(b"\xff\xd8"):
        return decode_photo(content, "its photo").pixels
    peek_image(io.BytesIO(content), "its photo")
    try:
        return simplejpeg.decode_jpeg(content, fastdct=True, strict=False)
    except ValueError:
        raise DataError("its image cannot be decoded. Convert it again.") from None


def _decode_classes(content: bytes) -> np.ndarray:
    classes = np.asarray(decode_image(content, "its label"))
    if classes.ndim != 2:
        raise DataError("its PNG label is in colour. Store each pixel's class in one channel.")
    return classes
