import math

import pytest

from tests.support.recipe import ModelCase


@pytest.mark.parametrize("name", ["panoptic_mobilenet_v3_small", "max_deeplab_s"])
def test_summary_gives_the_recorded_sizes_without_data(deeplab, name):
    case = ModelCase(name)
    printed = deeplab("summary", "--config_file", case.folder / "config.textproto").succeeded().out

    def size(in_backbone):
        rows = [
            row for row in case.variables if row["trainable"] and row["in_backbone"] == in_backbone
        ]
        parameters = sum(math.prod(row["shape"]) for row in rows)
        return f"{parameters:,} parameters in {len(rows):>4} variables"

    head, backbone = printed.splitlines()[-2:]
    assert size(False) in head
    assert size(True) in backbone
    assert backbone.endswith("0.0001" if name == "max_deeplab_s" else "0.0004")
