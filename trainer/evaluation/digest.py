"""What a score belongs to. Two scores compare only if their digests are equal."""

import hashlib
import zlib

import numpy as np

from deeplab.datasets.source import Example
from deeplab.protos.config_pb2 import ExperimentOptions

_SIZE_FIELDS = ("crop_size", "min_resize_value", "max_resize_value", "resize_factor")
# Of `EvaluatorOptions`. All others change what is predicted.
_FIELDS_WITHOUT_EFFECT = (
    *("eval_steps", "eval_interval", "continuous_eval_timeout", "use_tf_function"),
    *("detailed_ap_metrics", "merge_semantic_and_instance_with_tf_op", "save_predictions"),
    *("num_vis_samples", "override_save_dir", "save_raw_predictions", "raw_panoptic_format"),
    "convert_raw_to_eval_ids",
)


def example_digest(example: Example) -> int:
    """Of its pixels and labels, and not of its name."""
    checksums = [zlib.crc32(np.ascontiguousarray(a).data) for a in (example.image, example.label)]
    return _digest(checksums)


class ValidationDigest:
    """Of the settings and the examples, in whatever order those come."""

    def __init__(self, config: ExperimentOptions) -> None:
        split, fields = config.eval_dataset_options, config.evaluator_options.ListFields()
        settings = [
            f"{field.name} {value}"
            for field, value in fields
            if field.name not in _FIELDS_WITHOUT_EFFECT and value != field.default_value
        ]
        self._sum = _digest([*settings, *(str(getattr(split, name)) for name in _SIZE_FIELDS)])

    def add(self, digest: int) -> None:
        self._sum += digest

    def of_examples(self, logged: str) -> int:
        """What is left of a `logged` digest without these settings."""
        return (int(logged, 16) - self._sum) % 2**48

    def hexdigest(self) -> str:
        return f"{self._sum % 2**48:012x}"


def _digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=6).digest())
