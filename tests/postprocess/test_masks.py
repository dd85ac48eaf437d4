import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from deeplab.methods.shared.mask_transformer import create_merger
from deeplab.protos.evaluator_pb2 import EvaluatorOptions
from tests.support.reference import Case, assert_close, case_names


@pytest.mark.parametrize("name", case_names("postprocess", "max_deeplab_*"))
def test_recorded_merging(name):
    case = Case("postprocess", name)
    merge = create_merger(
        text_format.Parse(case.params["evaluator_options"], EvaluatorOptions()), case.info
    )
    expected = {key: values[0] for key, values in case.under("expected/").items()}

    maps = tf.function(merge.__call__, jit_compile=True, autograph=False)(
        case["input/pixel_space_mask_logits"][0],
        case["input/transformer_class_logits"][0],
        tuple(case.params["crop_size"]),
    )

    panoptic = maps.category * case.info.label_divisor + maps.instance
    np.testing.assert_array_equal(panoptic, expected["panoptic_pred"])
    np.testing.assert_array_equal(maps.semantic, expected["semantic_pred"])
    claimed = expected["panoptic_pred"] != case.info.void_label  # Void has no score to speak of.
    assert_close(maps.class_score * claimed, expected["semantic_scores"] * claimed)
    assert_close(maps.instance_score * claimed, expected["instance_scores"] * claimed)
