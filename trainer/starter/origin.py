"""The trained model that `init --start_from` names."""

import copy
from typing import NamedTuple, Self

from google.protobuf import text_format

from deeplab.backbones.pretrained import Pretrained
from deeplab.methods.base import Method
from deeplab.methods.catalog import method_of
from deeplab.models.config import load_config
from deeplab.models.described import describe_network
from deeplab.models.validate import clear_class_count
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.weights.checkpoint import checkpoints_in
from deeplab.weights.sources import published_names
from trainer.starter.dataset_flags import anchored


class Origin(NamedTuple):
    config: ExperimentOptions
    weights: str

    @classmethod
    def find(cls, source: str) -> Self:
        """From a run, or from weights that say what model they are of."""
        if source in published_names() or not (
            run := RunFolder.holding(source := anchored(source))
        ):
            return cls(describe_network(source), source)
        if source == run.path:
            source = run.checkpoint_to_use()
        # best/ itself, as the checkpoint in it is replaced if that run goes on.
        is_best = source in checkpoints_in(run.best_path)
        return cls(load_config(run.config_path), run.best_path if is_best else source)

    @property
    def method(self) -> type[Method]:
        return method_of(self.config)

    @property
    def backbone(self) -> Pretrained:
        return Pretrained(self.config.model_options.backbone.name, self.weights)

    def model_text(self) -> str:
        """The same network, for classes that the dataset will count."""
        clear_class_count(config := copy.deepcopy(self.config))
        model = config.model_options
        for field, _ in model.ListFields():
            if field.name == "photos" or "initial_checkpoint" in field.name:
                model.ClearField(field.name)
        for name in ("pretrained_weights", "weight_renames", "weight_conventions"):
            model.backbone.ClearField(name)
        model.initial_checkpoint = self.weights
        text = text_format.MessageToString(model, as_utf8=True, use_short_repeated_primitives=True)
        return f"# Classes that initial_checkpoint knows keep their weights.\n{text}".strip()
