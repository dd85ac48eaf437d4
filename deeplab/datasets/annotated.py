"""Examples from photos and annotations where they lie, with no conversion."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from deeplab.datasets.class_map import ClassMap
from deeplab.datasets.formats.base import Annotations
from deeplab.datasets.identity import PhotoId, file_digest
from deeplab.datasets.info import DatasetInfo
from deeplab.datasets.orientation import find_votes, fit_to_label
from deeplab.datasets.segmentation import Segmentation
from deeplab.datasets.source import Example, Frame, Source
from deeplab.errors import DataError, error_context
from deeplab.io.images import open_image
from deeplab.io.index import FileIndex


class AnnotatedSource(Source):
    def __init__(
        self,
        files: Sequence[Annotations],
        info: DatasetInfo,
        *,
        labelled: bool = True,
        ignores_exif: bool | None = None,
    ) -> None:
        self._stated_exif = ignores_exif
        self.flaws = [f"{file.path}: {flaw}" for file in files for flaw in file.flaws]
        self.info, self.files, self._labelled = info, files, labelled
        self.origins = [file.origin for file in files]
        self.is_video = all(file.frames for file in files)
        self.has_depth = labelled and all(file.depths for file in files)
        maps = [ClassMap(file.declared, info) for file in files]
        self._examples = [
            (file, number, classes)
            for file, classes in zip(files, maps, strict=True)
            for number in range(len(file.items))
        ]

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example:
        file, number, _ = self._examples[index]
        item = file.items[number]
        if item.fault:
            raise DataError(item.fault)
        if not self._labelled:
            return self.unlabelled(item.name, file.photo(number).upright())
        try:
            segmentation = self._segmentation(index)
            with error_context(f"{file.path}: {item.name}"):
                label = segmentation.to_label(self.info, file.tracks(segmentation.ids))
        except DataError as error:
            raise DataError(f"{error}\n{_photo_fault(file, number)}".strip()) from None
        image = fit_to_label(file.photo(number), label.shape, lambda: self.ignores_exif)
        if image.shape[:2] != label.shape:
            raise DataError(
                f"{item.photo} is {image.shape[0]} x {image.shape[1]}, but its label in "
                f"{file.path} is {label.shape[0]} x {label.shape[1]}. Export both at one size."
            )
        return Example(item.name, image, label)

    @property
    def notes(self) -> list[str]:
        return [*(f"{f.path}: {note}" for f in self.files for note in f.notes), *self.flaws]

    @functools.cached_property
    def exif_votes(self) -> dict[bool, str]:
        photos = [file.items[number].photo for file, number, _ in self._examples]
        return find_votes(photos, lambda index: self._segmentation(index).pixels.shape)

    @property
    def ignores_exif(self) -> bool:
        """Whether the labels lie on the photos' pixels as those are stored."""
        if self._stated_exif is not None:
            return self._stated_exif
        if len(votes := self.exif_votes) > 1:
            raise DataError(
                f"The label of {votes[False]} follows its EXIF rotation, and that of {votes[True]} "
                "does not. Say with labels_ignore_exif which holds for upside-down photos."
            )
        return True in votes

    def fault(self, index: int) -> str:
        file, number, classes = self._examples[index]
        item = file.items[number]
        if item.fault or not self._labelled:
            return item.fault
        try:
            numbers = classes(file.listed(number), f"{file.path}: {item.name}")
            if len(numbers) >= self.info.label_divisor:
                with error_context(f"{file.path}: {item.name}"):
                    self.info.require_room(numbers[self.info.is_thing[numbers]])
        except DataError as error:
            return str(error)
        return ""

    def place(self, index: int) -> str:
        file, number, _ = self._examples[index]
        return file.items[number].photo

    def identify(self, index: FileIndex) -> list[PhotoId]:
        photos = []
        for file in self.files:
            digests = iter(
                index.facts([item.photo for item in file.items if item.photo], file_digest)
            )
            for item, frame in itertools.zip_longest(file.items, file.frames):
                digest = next(digests) if item.photo else item.name
                if item.page is not None:  # A stack's pages are as alike as a video's frames.
                    digest, frame = f"{digest} {item.page}", Frame(digest, item.page)
                photos.append(PhotoId.of(digest, item.name, frame))
        return photos

    def image_id(self, index: int) -> str:
        file, number, _ = self._examples[index]
        return file.items[number].image_id

    def encoded_photo(self, index: int) -> bytes:
        file, number, _ = self._examples[index]
        return file.encoded_photo(number)

    def truth(self, index: int, label: np.ndarray) -> Segmentation:
        # A label map merges a class's crowds, and its stuff segments. Official PQ does not.
        return self._segmentation(index)

    def frame(self, index: int) -> Frame:
        file, number, _ = self._examples[index]
        sequence, position = file.frames[number]
        # Folders that are read together may each number their sequences from 0.
        prefix = f"{self.files.index(file)}_" if len(self.files) > 1 else ""
        return Frame(prefix + sequence, position)

    def depth(self, index: int) -> np.ndarray:
        file, number, _ = self._examples[index]
        image = open_image(file.depths[number])
        if not image.mode.startswith("I"):
            raise DataError(f"{file.depths[number]} is not 16-bit. Store depth as metres x 256.")
        return np.asarray(image).astype(np.int32)

    def depth_fault(self, index: int) -> str:
        file, number, _ = self._examples[index]
        missing = f"{self.place(index)} has no depth file: *_depth.png is missing from {file.path}."
        return "" if file.depths[number] else f"{missing} Restore it."

    def _segmentation(self, index: int) -> Segmentation:
        file, number, classes = self._examples[index]
        return file.segmentation(number, classes)


def _photo_fault(file: Annotations, number: int) -> str:
    try:
        file.photo(number)
    except DataError as error:
        return str(error)
    return ""
