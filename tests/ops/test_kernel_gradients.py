import numpy as np
import pytest
import tensorflow as tf

from deeplab.layers.conv import Conv


@pytest.mark.parametrize("size", [(2, 7), (8, 9)])
@pytest.mark.parametrize(
    "options",
    [
        {"channels": 4, "size": 3, "rate": 3},
        {"channels": 4, "size": 5, "rate": 2},
        {"channels": 4, "size": 1, "stride": 2},
        {"channels": None, "size": 5},
        {"channels": None, "size": 7},
    ],
)
def test_training_gives_the_gradients_that_tensorflow_derives(options, size):
    conv = Conv(name="conv", **options)
    features = tf.random.stateless_normal([3, *size, 5], [0, 0])
    assert conv._quick_gradient(features, conv.rate)

    def gradients(training):
        with tf.GradientTape() as tape:
            tape.watch(features)
            loss = tf.sin(conv(features, training=training))
        return tape.gradient(loss, [features, conv.kernel.value])

    for ours, derived in zip(gradients(True), gradients(False), strict=True):
        np.testing.assert_allclose(ours, derived, atol=1e-4)
