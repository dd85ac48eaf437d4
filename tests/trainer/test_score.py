import json

import numpy as np
import pytest

from tests.support.datasets import read_ids, write_ids, write_panoptic
from tests.support.plain_pq import plain_pq
from tests.support.reference import shared


def perturb(ids, segments, categories, rng):
    """Shifts the map, and drops, splits and relabels some of its segments."""
    moved = np.roll(ids, rng.integers(-9, 10, 2), axis=(0, 1))
    result, rows = np.zeros_like(ids), []
    for segment in segments:
        mask, luck = moved == segment["id"], rng.random()
        left = np.arange(ids.shape[1]) < np.nonzero(mask)[1].mean()
        pieces = [] if luck < 0.1 else [mask & left, mask & ~left] if luck < 0.3 else [mask]
        for piece in filter(np.any, pieces):
            category = int(rng.choice(categories)) if luck > 0.9 else segment["category_id"]
            rows.append({"id": 997 * (len(rows) + 1), "category_id": category})
            result[piece] = rows[-1]["id"]
    return result, rows


@pytest.mark.parametrize("split", ["train2017", "val2017"])
def test_score_agrees_with_a_plain_implementation_on_perturbed_coco(deeplab, tmp_path, split):
    truth = shared(f"data/coco-panoptic-mini/annotations/panoptic_{split}.json")
    content, rng = json.loads(truth.read_text()), np.random.default_rng(0)
    categories = [category["id"] for category in content["categories"]]
    images, annotations = [], []
    for row in content["annotations"]:
        ids = read_ids(truth.with_suffix("") / row["file_name"])
        guess, segments = perturb(ids, row["segments_info"], categories, rng)
        write_ids(tmp_path / "guess" / row["file_name"], guess)
        annotations.insert(0, {**row, "segments_info": segments})
        images.append((ids, row["segments_info"], guess, segments))
    (tmp_path / "guess.json").write_text(json.dumps({"annotations": annotations}))

    result = deeplab("score", "--truth", truth, "--predictions", "guess.json", "--json").succeeded()

    expected = plain_pq(images, {c["id"] for c in content["categories"] if c["isthing"]})
    assert 0.1 < expected["pq"] < 0.9
    assert {key: json.loads(result.out)[key] for key in expected} == pytest.approx(
        expected, abs=1e-6
    )


def test_the_truth_scores_full_marks_against_itself(deeplab):
    truth = write_panoptic("data")
    table = deeplab("score", "--truth", truth, "--predictions", truth).succeeded().out
    assert table.splitlines()[2].split() == [
        "[bold]gnome",
        "100.0",
        "100.0",
        "100.0",
        "6",
        "0",
        "0",
    ]


def test_a_missing_prediction_is_an_error(deeplab):
    truth, guess = write_panoptic("truth"), write_panoptic("guess", count=2)
    deeplab("score", "--truth", truth, "--predictions", guess).refused("no prediction for image 2")
