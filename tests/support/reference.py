"""Recorded numbers, and the data beside the checkout."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from deeplab.datasets.info import Category, DatasetInfo

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests/reference"
SHARED = ROOT.parent / "shared"


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"needs ../shared/{path}")
    return SHARED / path


def hub_file(repository, name="model.safetensors"):
    try:
        return huggingface_hub.hf_hub_download(repository, name)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        pytest.skip(f"needs {repository} from the model hub: {type(error).__name__}")


def case_names(folder, pattern="*"):
    names = sorted(path.stem for path in (RECORDED / folder).glob(f"{pattern}.npz"))
    assert names
    return names


class Case(dict):
    """The arrays of one recorded case."""

    def __init__(self, folder, name):
        super().__init__(np.load(RECORDED / folder / f"{name}.npz"))
        self.params = json.loads(str(self.pop("params", "{}")))

    def under(self, prefix):
        return {k.removeprefix(prefix): v for k, v in self.items() if k.startswith(prefix)}

    @property
    def info(self):
        facts = self.params["dataset"]
        return make_info(
            facts["num_classes"],
            facts["class_has_instances_list"],
            ignore_label=facts["ignore_label"],
            label_divisor=facts["panoptic_label_divisor"],
        )


def make_info(num_classes, things, **encoding):
    categories = tuple(Category(n, f"class {n}", n in things) for n in range(num_classes))
    return DatasetInfo(categories, **encoding)


def assert_close(actual, expected, tolerance=1e-5, what=""):
    """The error is relative to the largest magnitude expected."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, what
    limit = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, err_msg=what)


def slow_but(quick, cases):
    """Parameters of which all but one are left to the slow tier."""
    return [pytest.param(case, marks=() if case == quick else pytest.mark.slow) for case in cases]
