"""Divides photos between training and validation, so that a side, once taken, is kept."""

import bisect
import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence

from deeplab.datasets.identity import PhotoId
from deeplab.errors import DataError

_SEEDS_TO_TRY = 100


@dataclasses.dataclass(frozen=True)
class Sides:
    """The photos that have a side already."""

    learnt: Collection[PhotoId] = ()
    held_out: Collection[PhotoId] = ()


def marks_of(photos: Iterable[PhotoId]) -> set[str]:
    return {mark for photo in photos for mark in photo.marks}


def hold_out(
    photos: Sequence[PhotoId], share: float, seed: int, earlier: Sides | None = None
) -> list[int]:
    """The positions of the validation photos.

    A photo's side follows from a hash of its own content and the `seed`, so no other photo affects
    it. Copies of a photo, and the frames of a sequence, share one hash.
    """
    copies = _groups(photos, lambda photo: photo.marks)
    if len(copies) < 2:
        what = "One image" if len(photos) < 2 else "Copies of one photo"
        raise DataError(f"{what} cannot be split. Add more, or give a validation set.")
    held = _earlier_sides(photos, copies, earlier or Sides())
    groups = _groups(photos, lambda p: (*p.marks, f"in {p.sequence}") if p.sequence else p.marks)
    if len(groups) == 1 and not held:  # The only sequence gives up its end.
        copies.sort(key=lambda members: max(photos[n].frame for n in members))
        count = min(max(round(share * len(copies)), 1), len(copies) - 1)
        return sorted(itertools.chain(*copies[-count:]))

    undecided = []
    for members in groups:
        new = [n for n in members if n not in held]
        if len(new) < len(members):  # One photo that was learnt from rules all its relatives out.
            held |= dict.fromkeys(new, all(held.get(n, True) for n in members))
        else:
            undecided.append((_draw([photos[n] for n in members], seed), members))
    undecided.sort()
    count = sum(draw < share for draw, _ in undecided)
    count = max(count, not any(held.values()))  # A small set must still have both sides.
    count = min(count, len(undecided) - all(held.values()))
    chosen = (members for _, members in undecided[: max(count, 0)])
    return sorted(itertools.chain(filter(held.__getitem__, held), *chosen))


def choose_seed(photos: Sequence[PhotoId], share: float) -> int:
    """The first seed that holds out roughly `share`, which in a small set not every seed does."""
    wanted, misses = max(share * len(photos), 1), []
    for seed in range(_SEEDS_TO_TRY):
        count = len(hold_out(photos, share, seed))
        if 0.5 * wanted <= count <= 1.6 * wanted:
            return seed
        misses.append(abs(count - wanted))
    return misses.index(min(misses))


def _earlier_sides(
    photos: Sequence[PhotoId], copies: Sequence[Sequence[int]], earlier: Sides
) -> dict[int, bool]:
    """Whether each photo that `earlier` knows is held out."""
    sides = (earlier.learnt, earlier.held_out)
    marks, names = [marks_of(side) for side in sides], [{p.name for p in side} for side in sides]
    sequences: dict[str, list[tuple[int, bool]]] = collections.defaultdict(list)
    for is_held, side in zip((False, True), sides, strict=True):
        for photo in (photo for photo in side if photo.sequence):
            sequences[photo.sequence].append((photo.frame, is_held))
    for frames in sequences.values():
        frames.sort()

    def side_of(group: Sequence[PhotoId]) -> bool | None:
        # By content; else by name, for a photo that was edited or saved again.
        for own, known in ((marks_of(group), marks), ({photo.name for photo in group}, names)):
            for is_held in (False, True):
                if not own.isdisjoint(known[is_held]):
                    return is_held
        if not (frames := sequences.get(group[0].sequence)):
            return None
        # A new frame of a known sequence is held out unless a frame beside it was learnt from.
        # If that sequence is divided, new frames at its ends are for training.
        after = bisect.bisect(frames, (group[0].frame,))
        return frames[after - 1][1] and frames[after % len(frames)][1]

    found = ((members, side_of([photos[n] for n in members])) for members in copies)
    return {n: is_held for members, is_held in found if is_held is not None for n in members}


def _draw(group: Sequence[PhotoId], seed: int) -> float:
    """From 0 to 1, by what the whole group has in common."""
    key = min((not p.sequence, not p.original, p.sequence or p.original or p.digest) for p in group)
    digest = hashlib.blake2b(f"{seed} {key[2]}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _groups(
    photos: Sequence[PhotoId], keys_of: Callable[[PhotoId], Iterable[str]]
) -> list[list[int]]:
    """Positions, with those together that any chain of shared keys links. It is union-find."""
    parents, firsts = list(range(len(photos))), dict[str, int]()

    def root(n: int) -> int:
        while parents[n] != n:
            parents[n] = parents[parents[n]]
            n = parents[n]
        return n

    for n, photo in enumerate(photos):
        for key in keys_of(photo):
            parents[root(n)] = root(firsts.setdefault(key, n))
    groups = collections.defaultdict(list)
    for n in range(len(photos)):
        groups[root(n)].append(n)
    return list(groups.values())
