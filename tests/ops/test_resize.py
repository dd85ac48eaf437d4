import numpy as np
import pytest
import tensorflow as tf

from deeplab.ops.resize import resize_bilinear


@pytest.mark.parametrize(("old", "new"), [((4, 5), (13, 17)), ((9, 8), (4, 1)), ((1, 2), (3, 6))])
def test_the_compiled_resize_equals_tensorflows_op(old, new):
    features = tf.constant(np.random.default_rng(0).normal(size=(2, *old, 3)), tf.float32)
    compiled = tf.function(resize_bilinear, jit_compile=True)
    assert "Einsum" in {
        op.type for op in compiled.get_concrete_function(features, new).graph.get_operations()
    }
    expected = tf.compat.v1.image.resize(features, new, align_corners=True)
    np.testing.assert_allclose(compiled(features, new), expected, atol=1e-5)
