import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deeplab.ops.resize import Grid

EVEN = Grid(16, align_corners=False)


@pytest.mark.parametrize("grid", [Grid(), EVEN])
@pytest.mark.parametrize(("old", "new"), [((4, 5), (13, 17)), ((9, 8), (4, 1)), ((1, 2), (3, 6))])
def test_the_compiled_resize_equals_tensorflows_op(old, new, grid):
    features = tf.constant(np.random.default_rng(0).normal(size=(2, *old, 3)), tf.float32)
    compiled = tf.function(grid.bilinear, jit_compile=True)
    assert "Einsum" in {
        op.type for op in compiled.get_concrete_function(features, new).graph.get_operations()
    }
    expected = tf.image.resize(features, new)
    if grid.align_corners:
        expected = tf.compat.v1.image.resize(features, new, align_corners=True)
    np.testing.assert_allclose(compiled(features, new), expected, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([(6, 10), (15, 35), (45, 7)]))
def test_on_an_even_grid_labels_are_resized_as_pillow_does(seed, size):
    labels = np.random.default_rng(seed).integers(0, 99, (15, 7), np.int32)
    expected = Image.fromarray(labels).resize(size[::-1], Image.Resampling.NEAREST)
    np.testing.assert_array_equal(EVEN.nearest(tf.constant(labels), size), expected)


def test_natural_sizes():
    assert [Grid().snap(side) for side in (1, 500, 641)] == [33, 513, 641]
    assert [EVEN.snap(side) for side in (1, 500, 641)] == [16, 496, 640]
