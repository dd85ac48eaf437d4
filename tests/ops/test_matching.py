import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from deeplab.ops.matching import match
from tests.support.reference import Case

SHAPES = [(1, 1), (6, 6), (4, 9), (9, 4)]


@functools.cache
def compiled(xla):
    return tf.function(match, jit_compile=xla, autograph=False)


@pytest.mark.parametrize("name", ["square", "wide", "tall", "large"])
def test_recorded_assignments(name):
    case = Case("losses", "hungarian")
    cost = case[f"cost/{name}"]
    columns = compiled(False)(cost, np.ones(cost.shape[:2], bool))
    np.testing.assert_array_equal(tf.one_hot(columns, cost.shape[2]), case[f"expected/{name}"])


@pytest.mark.parametrize("xla", [False, True])
@given(
    st.integers(0, 10**6), st.sampled_from(SHAPES), st.sampled_from([1e-12, 1, 1e30]), st.booleans()
)
def test_the_total_cost_is_scipys_optimum(xla, seed, shape, scale, ties):
    rng = np.random.default_rng(seed)
    costs = rng.integers(-2, 2, (5, *shape)) if ties else rng.normal(size=(5, *shape))
    costs, present = (
        (costs * scale).astype("f4"),
        rng.random((5, shape[0])) < rng.random((5, 1)) * 2,
    )

    for cost, wanted, columns in zip(
        costs, present, compiled(xla)(costs, present).numpy(), strict=True
    ):
        rows = np.flatnonzero(columns >= 0)
        assert wanted[rows].all()
        assert len(set(columns[rows])) == len(rows) == min(wanted.sum(), shape[1])
        best = cost[wanted][linear_sum_assignment(cost[wanted])].sum(dtype=float)
        assert cost[rows, columns[rows]].sum(dtype=float) == pytest.approx(best, abs=1e-5 * scale)


@pytest.mark.parametrize("xla", [False, True])
@given(st.integers(0, 10**6), st.sampled_from(SHAPES))
def test_any_costs_give_a_valid_assignment(xla, seed, shape):
    rng = np.random.default_rng(seed)
    costs = rng.choice([np.nan, np.inf, -np.inf, 0, 3e38, -3e38], (5, *shape)).astype("f4")
    costs[0] = np.nan
    for columns in compiled(xla)(costs, np.ones((5, shape[0]), bool)).numpy():
        assert len(set(columns) - {-1}) == (columns >= 0).sum() == min(shape)
