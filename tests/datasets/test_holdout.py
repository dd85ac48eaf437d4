import io
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deeplab.datasets.holdout import Sides, choose_seed, hold_out
from deeplab.datasets.identity import PhotoId, photo_digest
from deeplab.errors import DataError


def photos(numbers):
    return [PhotoId.of(f"digest {n}", f"{n}.jpg") for n in numbers]


def held(ids, share=0.2, seed=0, earlier=None):
    return {ids[n] for n in hold_out(ids, share, seed, earlier)}


@given(st.sets(st.integers(0, 400), min_size=60), st.sets(st.integers(0, 400), min_size=60))
def test_a_side_does_not_depend_on_the_other_photos(first, second):
    first, second = photos(first), photos(second)[::-1]
    common = set(first) & set(second)
    assert held(first) & common == held(second) & common


def test_about_the_share_is_held_out_and_seeds_differ():
    ids = photos(range(5000))
    assert len(held(ids)) == pytest.approx(1000, abs=4 * (5000 * 0.2 * 0.8) ** 0.5)
    assert len(held(ids) & held(ids, seed=1)) == pytest.approx(200, abs=4 * 200**0.5)


@pytest.mark.parametrize("count", range(2, 40, 3))
def test_a_small_set_has_both_sides_and_a_seed_that_suits_it(count):
    ids = photos(range(100 * count, 101 * count))
    for share in (0.01, 0.99):
        assert 0 < len(held(ids, share)) < count
    wanted = max(0.15 * count, 1)
    assert wanted / 2 <= len(held(ids, 0.15, choose_seed(ids, 0.15))) <= 1.6 * wanted


@pytest.mark.parametrize(
    "relative",
    [
        lambda group, n: PhotoId.of(f"{group} {n}", f"a{group}_jpg.rf.{group + 99 * n:032x}.jpg"),
        lambda group, n: PhotoId.of(f"{group}", f"copy {n} of {group}.jpg"),
        lambda group, n: PhotoId.of(f"{group} {n}", f"{group}/{n}.png", (f"drive {group}", n)),
        lambda group, n: PhotoId.of(f"{group} {n}", f"clip{group}/frame_{n:06d}.PNG"),
        lambda group, n: PhotoId.of(f"{group} {n}", f"{group}_mp4-{n}_jpg.rf.{n:032x}.jpg"),
    ],
    ids=[
        "Roboflow's copies",
        "identical files",
        "a sequence",
        "CVAT's frames",
        "Roboflow's frames",
    ],
)
def test_relatives_stay_together(relative):
    chosen = hold_out([relative(group, n) for group in range(30) for n in range(3)], 0.3, 0)
    assert set(np.bincount(np.array(chosen) // 3)) == {0, 3}


def test_the_only_sequence_gives_up_its_end_and_later_frames_are_learnt():
    frames = [PhotoId.of(str(n), f"frame_{n}.jpg") for n in range(40)]
    first = frames[:30:2]
    validation = held(random.Random(0).sample(first, 15))
    assert [photo.frame for photo in sorted(validation)] == [24, 26, 28]
    later = held(frames, earlier=Sides(set(first) - validation, validation))
    assert sorted(photo.frame for photo in later) == [24, 25, 26, 27, 28]


def test_copies_of_one_photo_cannot_be_split():
    with pytest.raises(DataError, match="Copies of one photo cannot be split"):
        hold_out([PhotoId.of("same", name) for name in "abc"], 0.5, 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
def test_photos_that_differ_in_one_small_patch_have_different_digests(kind):
    digests, rng = set(), np.random.default_rng(0)
    for top in range(0, 200, 10):
        pixels = np.zeros((200, 200), np.uint8)
        pixels[top : top + 8, 96:104] = rng.integers(0, 256, (8, 8))
        Image.fromarray(pixels).save(file := io.BytesIO(), kind)
        content = file.getvalue()
        digests.add(photo_digest(lambda at, n, c=content: c[at : at + n], len(content)))
    assert len(digests) == 20
