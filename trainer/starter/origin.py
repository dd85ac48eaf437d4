"""The trained model that `init --start_from` names."""

import copy
import functools
import re
from typing import NamedTuple, Self

from google.protobuf import text_format

from deeplab.backbones.pretrained import Pretrained
from deeplab.config.load import recipe_paths
from deeplab.errors import ConfigError, suggest
from deeplab.methods.base import Method
from deeplab.methods.catalog import method_of
from deeplab.models.config import load_config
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
        """From a run, one of its checkpoints, or the name of a published model."""
        if source in published_names():
            return cls(load_config(_recipe_of(source)), source)
        if not (run := RunFolder.holding(source := anchored(source))):
            hint = suggest(source.rpartition("/")[2], published_names(), or_else="")
            raise ConfigError(f"{source} is neither a run nor a published model. {hint}".strip())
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
        model = copy.deepcopy(self.config.model_options)
        *parents, count = self.method.class_count_field.split(".")
        functools.reduce(getattr, parents, model).ClearField(count)
        for field, _ in model.ListFields():
            if field.name == "photos" or "initial_checkpoint" in field.name:
                model.ClearField(field.name)
        for name in ("pretrained_weights", "weight_renames", "weight_conventions"):
            model.backbone.ClearField(name)
        model.initial_checkpoint = self.weights
        text = text_format.MessageToString(model, as_utf8=True, use_short_repeated_primitives=True)
        return f"# Classes that initial_checkpoint knows keep their weights.\n{text}".strip()


def _recipe_of(name: str) -> str:
    """The config whose path has the most words, all of which are in a published model's name."""

    def words(text: str) -> set[str]:
        text = text.replace("resnet50beta", "resnet50_beta").replace("maxs_gelu", "axial_resnet50")
        return set(re.split("[/_.]", re.sub(r"res(?=\d)", "", text))) - {
            "configs",
            "textproto",
            "deeplab",
            "step",
        }

    fitting = [path for path in recipe_paths() if words(path) <= words(name)]
    if not fitting:
        raise ConfigError(
            f"configs/ has no model like {name}. Write its config, with that as initial_checkpoint."
        )
    return max(fitting, key=lambda path: len(words(path)))
