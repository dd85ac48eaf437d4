"""Which photos a run has learnt from, and which it is scored on."""

import dataclasses
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from deeplab.datasets.holdout import Sides, marks_of
from deeplab.datasets.identity import PhotoId, perceptual_hash
from deeplab.datasets.source import Source
from deeplab.errors import DataError
from deeplab.io import files

_SAMPLES = 8
_LEAST_SHARE_IN_COMMON = 0.2  # Of the smaller of two datasets. A few stock photos are no kinship.
_MOST_BITS_APART = 10


@dataclasses.dataclass(frozen=True)
class TrainingRecord(Sides):
    """Photos stay in it when they leave the dataset, as they stay in the weights."""

    origins: Sequence[str] = ()  # The files that training last read.
    holdout: Sequence[float] = ()  # Its share and seed, if there was one.
    samples: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """The `perceptual_hash` of a few photos by name, to know them again after a resize."""

    @classmethod
    def read(cls, path: str) -> Self | None:
        if not files.exists(path):
            return None
        content = files.read_json(path)
        try:
            learnt, held_out = (_parse_photos(content.pop(key)) for key in ("learnt", "held_out"))
            return cls(learnt, held_out, **content)
        except (AttributeError, KeyError, TypeError):
            raise DataError(
                f"{path} is not a record of examples. Restore it from a copy."
            ) from None

    def write(self, path: str) -> None:
        content = vars(self) | {"learnt": sorted(self.learnt), "held_out": sorted(self.held_out)}
        files.write_bytes(path, json.dumps(content).encode(), durable=True)

    def extended(self, learnt: Collection[PhotoId], held_out: Collection[PhotoId]) -> Self:
        """With today's photos, each under today's name: its old one may have gone to another."""

        def merged(earlier: Iterable[PhotoId], today: Collection[PhotoId]) -> frozenset[PhotoId]:
            marks = {photo.marks for photo in today}
            return frozenset((*today, *(photo for photo in earlier if photo.marks not in marks)))

        all_learnt = merged(self.learnt, learnt)
        all_held = merged(self.held_out, held_out) - all_learnt
        return dataclasses.replace(self, learnt=all_learnt, held_out=all_held)

    def is_about(self, source: Source, photos: Sequence[PhotoId]) -> bool:
        """Whether `source` is this run's dataset, though it may have grown or been corrected."""
        known = marks_of((*self.learnt, *self.held_out))
        shared = sum(not known.isdisjoint(photo.marks) for photo in photos)
        if shared >= _LEAST_SHARE_IN_COMMON * min(len(photos), len(self.learnt)):
            return True
        namesakes = {p.name: n for n, p in enumerate(photos) if p.name in self.samples}
        distances = [
            (self.samples[name] ^ perceptual_hash(source[n].image)).bit_count()
            for name, n in namesakes.items()
        ]
        return 2 * sum(bits <= _MOST_BITS_APART for bits in distances) > len(distances)

    def among(self, photos: Sequence[PhotoId]) -> Self:
        """What it says of another dataset, in which the same names mean other photos."""
        sides = (marks_of(self.learnt), marks_of(self.held_out))
        learnt, held_out = (
            frozenset(p for p in photos if not side.isdisjoint(p.marks)) for side in sides
        )
        return type(self)(learnt, held_out)


def sample_photos(
    source: Source, photos: Sequence[PhotoId], known: Mapping[str, int]
) -> dict[str, int]:
    """For `TrainingRecord.samples`. The `known` ones are not read again."""
    chosen = sorted(
        range(len(photos)), key=lambda n: (photos[n].name not in known, photos[n].digest)
    )
    return {
        photos[n].name: known.get(photos[n].name) or perceptual_hash(source[n].image)
        for n in chosen[:_SAMPLES]
    }


def read_photos(path: str) -> frozenset[PhotoId] | None:
    return _parse_photos(files.read_json(path)) if files.exists(path) else None


def write_photos(path: str, photos: Collection[PhotoId]) -> None:
    files.write_bytes(path, json.dumps(sorted(photos)).encode())


def _parse_photos(rows: Iterable[Sequence[object]]) -> frozenset[PhotoId]:
    return frozenset(map(PhotoId._make, rows))
