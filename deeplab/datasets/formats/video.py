"""The STEP and DVPS layouts, whose labels number each thing by its track."""

import functools
import posixpath
import re
from collections.abc import Sequence

import numpy as np

from deeplab.datasets.formats.base import Annotations, Candidate
from deeplab.datasets.formats.street_scenes import CITYSCAPES, TRAINED_IDS, PublicDataset
from deeplab.datasets.rle import distinct
from deeplab.datasets.source import Frame
from deeplab.errors import DataError
from deeplab.io.images import open_image, read_segment_ids

DVPS_NAME = re.compile(r"(\d+)_(\d+)_")
"""SEQUENCE_FRAME_ and then anything."""

_TABLE_SAMPLE = 200


class _Tracked(PublicDataset):
    """Values are class * `divisor` + track."""

    divisor, void = 65536, 255

    def read(self, path: str) -> np.ndarray:
        """Red is the class, and the track is 256 * green + blue."""
        channels = np.asarray(open_image(path).convert("RGB")).astype(np.int32)
        return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids, tracks = np.divmod(values, self.divisor)
        return ids, tracks > 0, ids == self.void

    def tracks(self, segment_ids: np.ndarray) -> np.ndarray:
        return segment_ids % self.divisor


class Step(_Tracked):
    """SEQUENCE/FRAME.png."""

    title, rank = "STEP", 1

    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        is_step = "panoptic_maps" in candidate.path.split("/")[-3:] and not candidate.mask_kind
        return (
            cls(candidate.path, candidate.images, candidate.image_dir)
            if is_step and candidate.images
            else None
        )

    def __init__(self, path: str, labels: Sequence[str], image_dir: str) -> None:
        super().__init__(path, labels, image_dir)
        self.frames = [_step_frame(label) for label in self.labels]

    @functools.cached_property
    def dataset(self) -> str:  # type: ignore[override]
        """MOTChallenge-STEP has seven classes and tracks the fifth. KITTI-STEP has nineteen."""
        for label in self.labels[:: max(len(self.labels) // _TABLE_SAMPLE, 1)]:
            classes, is_tracked, is_void = self.decode(distinct(self.read(label)))
            if (classes[~is_void] >= 7).any():
                return "kitti_step"
            if is_tracked[classes == 4].any():
                return "motchallenge_step"
        raise DataError(
            f"{self.path} could have the classes of kitti_step or of motchallenge_step. Say which "
            "with --classes (dataset in a config)."
        )


class _Dvps(_Tracked):
    @classmethod
    def claim(cls, candidate: Candidate) -> Annotations | None:
        path, ending = candidate.path, candidate.ending
        depths = ending(r"depth(_[\d.]+)?")  # SemKITTI's names end in the focal length.
        labels = ending("gtFine_(instanceTrainIds|class)" + ("|segmentation" if depths else ""))
        if not (labels and DVPS_NAME.match(posixpath.basename(labels[0]))):
            return None
        is_grey = "_class." not in labels[0] and open_image(f"{path}/{labels[0]}").mode != "RGB"
        layout = CityscapesDvps if is_grey else SemKittiDvps
        return layout(path, labels, candidate.image_dir, ending("leftImg8bit|capture"), depths)

    def __init__(
        self,
        path: str,
        labels: Sequence[str],
        image_dir: str,
        photos: Sequence[str],
        depths: Sequence[str],
    ) -> None:
        super().__init__(path, labels, image_dir, photos)
        self.frames = [_dvps_frame(label) for label in self.labels]
        by_frame = {_dvps_frame(name): name for name in (f"{path}/{depth}" for depth in depths)}
        self.depths = [by_frame.get(frame, "") for frame in self.frames] if depths else []


class CityscapesDvps(_Dvps):
    """One 16-bit channel, in which the classes are Cityscapes' train ids."""

    title = "Cityscapes-DVPS"
    dataset = "cityscapes_dvps"
    declared = CITYSCAPES
    divisor, void = 1000, 32

    def read(self, path: str) -> np.ndarray:
        return read_segment_ids(path)

    def decode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        train_ids, is_instance, is_void = super().decode(values)
        known = TRAINED_IDS[np.minimum(train_ids, len(TRAINED_IDS) - 1)]
        return np.where(train_ids < len(TRAINED_IDS), known, values), is_instance, is_void


class SemKittiDvps(_Dvps):
    """*_gtFine_class.png beside *_gtFine_instance.png, or both in one colour PNG."""

    title = "SemKITTI-DVPS"
    dataset = "semkitti_dvps"

    def read(self, path: str) -> np.ndarray:
        twin = re.sub(r"_class(?=\.\w+$)", "_instance", path)
        if twin == path:
            return super().read(path)
        classes, tracks = (np.asarray(open_image(name)).astype(np.int32) for name in (path, twin))
        if classes.shape != tracks.shape or classes.ndim != 2:
            raise DataError(f"{path} and {twin} must be of one size, and of one channel each.")
        return classes << 16 | tracks


def _step_frame(path: str) -> Frame:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    if not (numbers := re.findall(r"\d+", name)):
        raise DataError(f"{path} has no frame number in its name. Name it like 000012.png.")
    return Frame(posixpath.basename(folder), int(numbers[-1]))


def _dvps_frame(path: str) -> Frame:
    if not (match := DVPS_NAME.match(posixpath.basename(path))):
        raise DataError(f"{path} does not begin with its sequence and frame, as in 000003_000012_.")
    return Frame(match[1], int(match[2]))
