import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from deeplab.inference.prediction import Prediction
from deeplab.inference.tiles import predict_in_tiles, spans
from deeplab.inference.zoom import choose_zoom
from deeplab.types import LabelMaps
from tests.support.reference import make_info

INFO = make_info(3, things=[1, 2])


def by_regions(image, score=0.5):
    """A perfect model for images whose first band is the class."""
    classes = image[..., 0].astype(np.int32)
    instances = sum(ndimage.label(classes == number)[0] for number in INFO.thing_classes)
    scores = np.full(classes.shape, score)
    return Prediction(INFO, LabelMaps(classes, classes, instances, scores, scores * 0 + 1), image)


@given(st.integers(1, 500), st.integers(1, 100))
def test_tiles_cover_an_axis_and_overlap(length, side):
    tiles = spans(length, side)
    assert (tiles[0].start, tiles[-1].stop) == (0, length)
    for before, tile in itertools.pairwise(tiles):
        assert before.stop - tile.start >= side // 3 - 1


@given(st.integers(0, 10**6))
def test_an_object_across_seams_is_one_object(seed):
    rng, image = np.random.default_rng(seed), np.zeros((90, 120, 3), np.uint8)
    for top, left in np.ndindex(3, 3):  # Some are larger than a tile.
        y, x = top * 30 + rng.integers(1, 9), left * 40 + rng.integers(1, 9)
        image[y : y + rng.integers(2, 22), x : x + rng.integers(2, 32)] = rng.integers(1, 3)

    tiled, whole = predict_in_tiles(by_regions, image, (18, 24)), by_regions(image)

    assert sorted(s[1:] for s in tiled.segments) == sorted(s[1:] for s in whole.segments)


def test_arms_that_a_tiles_edge_cuts_off_stay_with_their_object():
    image = np.zeros((20, 80, 3), np.uint8)
    image[2:18, 2:5] = image[2:5, 2:70] = image[9:11, 2:60] = image[15:18, 2:75] = 1  # An E.

    tiled = predict_in_tiles(by_regions, image, (20, 20))

    assert [s.area for s in tiled.segments if s.is_thing] == [image[..., 0].sum()]


@pytest.mark.parametrize(("left", "expected"), [(21, [16]), (26, [])])
def test_the_tile_with_the_better_view_decides_on_a_thing(left, expected):
    image = np.zeros((30, 50, 3), np.uint8)  # Two tiles share the columns from 20 to 30.
    image[10:14, left : left + 4] = 1
    views = iter([1, 0])  # Only the first one sees it.

    tiled = predict_in_tiles(lambda part: by_regions(part * next(views)), image, (30, 30))

    assert [s.area for s in tiled.segments if s.is_thing] == expected
    assert tiled.panoptic.all()


@pytest.mark.parametrize(
    ("side", "must", "expected"),
    [(8, False, 8), (11, False, 5.66), (64, False, 1), (48, False, 1), (64, True, 2)],
)
def test_the_zoom_shows_things_at_the_size_that_the_model_is_sure_of(side, must, expected):
    rows = np.arange(512) % (2 * side) < side
    image = np.dstack([rows[:, None] & rows, *np.indices((512, 512))]).astype(np.uint8)

    def predict(part):  # It knows things of 8 pixels, in a frame of 64, and misses tiny ones.
        seen = side * 64 / (len(part) * int(np.diff(part[:2, 0, 1])[0]))  # It may be thinned out.
        return by_regions(part * (seen > 1.5), score=0.9 - 0.2 * abs(np.log2(seen / 8)))

    zoom = choose_zoom(predict, image, predict(image), (64, 64), shrink=8, must=must)
    assert zoom == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("native", "expected"), [(6, 8), (4.5, 6), (9, 4)])
def test_the_training_photos_scale_counts_where_the_evidence_is_near_it(native, expected):
    rows = np.arange(512) % 32 < 16
    image = np.dstack([rows[:, None] & rows, *np.indices((512, 512))]).astype(np.uint8)

    def predict(part):  # It is surest at a zoom of 4, and blind at 1.
        zoom = 512 / (len(part) * int(np.diff(part[:2, 0, 1])[0]))
        return by_regions(part * (zoom > 1.5), score=0.9 - 0.3 * abs(np.log2(zoom / 4)))

    zoom = choose_zoom(predict, image, predict(image), (64, 64), 8, must=False, native=native)
    assert zoom == pytest.approx(expected)
