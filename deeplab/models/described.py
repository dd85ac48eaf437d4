"""The configs of weights that say what model they are of."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from deeplab.backbones import dino
from deeplab.config.load import recipe_paths
from deeplab.datasets.builtin import BUILTIN_DATASETS, builtin_dataset
from deeplab.datasets.info import Category, DatasetInfo
from deeplab.datasets.splits import record_classes
from deeplab.errors import ConfigError, WeightsError, error_context, some_of, suggest
from deeplab.models.config import complete_config, load_config
from deeplab.protos.config_pb2 import ExperimentOptions
from deeplab.runs.folder import RunFolder
from deeplab.weights.sources import open_weights, published_names
from deeplab.weights.tensor_file import ModelCard

_EOMT_BACKBONES = {"eomt": "dinov2_large_registers", "eomt_dinov3": "dinov3_large"}
# A field of ours, and the key of `transformers`' config.json that holds it.
_TRANSFORMER_KEYS = {
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "patch": "patch_size",
    "stride": "patch_size",
    "registers": "num_register_tokens",
    "epsilon": "layer_norm_eps",
}
_EOMT_KEYS = {
    "num_query_blocks": "num_blocks",
    "num_points": "train_num_points",
    **{name: name for name in ("num_queries", "num_upscale_blocks", "no_object_weight")},
    **{name: name for name in ("importance_sample_ratio", "oversample_ratio")},
}
# Settings of either file that are followed only at these, their usual values.
_USUAL = {
    **dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), True),
    "do_split_image": False,
    "hidden_act": "gelu",
    "num_channels": 3,
    "resample": 2,
}


def describe(
    source: str,
    overrides: Sequence[str] = (),
    *,
    stuff: Sequence[str] | None = None,
    classes: str = "",
) -> ExperimentOptions:
    """Of a run's checkpoint, a published DeepLab2 name, or an EoMT in `transformers`' format.

    The last does not say which classes are stuff. Its names are looked up in the built-in tables,
    unless `stuff` lists them, or `classes` names the table to take in their place.
    """
    if config := _stated_config(source, overrides):
        if stuff is not None or classes:
            raise ConfigError(f"{source} states its classes. Remove --stuff and --classes.")
        return config
    config, card = _eomt(source)
    with error_context(source):
        record_classes(config.eval_dataset_options, _class_table(card, stuff, classes))
    return complete_config(config, overrides)


def describe_network(source: str) -> ExperimentOptions:
    """The same for other classes, so that the source's own need not be known."""
    return _stated_config(source) or _eomt(source)[0]


def _stated_config(source: str, overrides: Sequence[str] = ()) -> ExperimentOptions | None:
    if source in published_names():
        return load_config(_recipe_of(source), [*_backbone_size_of(source), *overrides])
    run = RunFolder.holding(source)
    return load_config(run.config_path, overrides) if run else None


def _backbone_size_of(name: str) -> list[str]:
    """As overrides. `configs/` holds one size of each of these two."""
    if found := re.search(r"swidernet.*_1_1_([\d.]+)_", name):
        return [f"model_options.backbone.backbone_layer_multiplier={found[1]}"]
    return [f"model_options.backbone.name={n}" for n in re.findall("convnext_[a-z]+", name)]


def _recipe_of(name: str) -> str:
    """The config whose path has the most words, all of which are in a published model's name."""

    def words(text: str) -> set[str]:
        text = text.replace("resnet50beta", "resnet50_beta").replace("maxs_gelu", "axial_resnet50")
        found = re.split("[/_.]", re.sub(r"res(?=\d)|(?<=convnext)_[a-z]+", "", text))
        return set(found) - {"configs", "textproto", "deeplab", "step"}

    fitting = [path for path in recipe_paths() if words(path) <= words(name)]
    if not fitting:
        raise ConfigError(f"configs/ has no model like {name}. Write its config, and use that.")
    return max(fitting, key=lambda path: len(words(path)))


def _eomt(source: str) -> tuple[ExperimentOptions, ModelCard]:
    card = open_weights(source).card
    if card.config.get("model_type") not in _EOMT_BACKBONES:
        raise ConfigError(
            f"{source} does not say what model it is of, as a run, a published DeepLab2 name or an "
            "EoMT with its config.json would. It needs a --config_file."
        )
    config = ExperimentOptions(experiment_name=posixpath.basename(source.rstrip("/")) or "eomt")
    try:
        _fill_eomt(config, card.config, card.preprocessor)
    except KeyError as error:
        raise WeightsError(f"{source}: its config.json has no {error}.") from None
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise WeightsError(f"{source}: its .json files cannot be followed ({error}).") from None
    return config, card


def _fill_eomt(
    config: ExperimentOptions, stated: Mapping[str, Any], preprocessor: Mapping[str, Any]
) -> None:
    side = int(stated["image_size"])
    edges = {"shortest_edge": side, "longest_edge": side}
    size = {key: value for key, value in preprocessor.get("size", edges).items() if value}
    for key, usual in {**_USUAL, "size": edges}.items():
        if (value := {**stated, **preprocessor, "size": size}.get(key, usual)) != usual:
            raise ValueError(f"{key} is {value}, and only {usual} is supported")

    backbone, options = config.model_options.backbone, config.model_options.eomt
    backbone.name, shape = _EOMT_BACKBONES[stated["model_type"]], backbone.transformer
    for message, keys in ((shape, _TRANSFORMER_KEYS), (options, _EOMT_KEYS)):
        for field, key in keys.items():
            setattr(message, field, stated[key])
    if not dino.VARIANTS[backbone.name].rotary:
        shape.trained_side = side // shape.patch
    shape.hidden_width = stated.get("intermediate_size") or int(shape.width * stated["mlp_ratio"])
    shape.gated = bool(stated.get("use_swiglu_ffn") or stated.get("use_gated_mlp"))
    if stated.get("use_swiglu_ffn"):  # Two thirds, rounded up to a multiple of 8.
        shape.hidden_width = -(-(2 * shape.hidden_width // 3) // 8) * 8

    split = config.eval_dataset_options
    split.crop_size[:], split.min_resize_value[:], split.max_resize_value[:] = [[side, side]] * 3


def _class_table(card: ModelCard, stuff: Sequence[str] | None, classes: str) -> DatasetInfo:
    names = card.class_names
    if classes:
        if classes not in BUILTIN_DATASETS:
            hint = suggest(classes, BUILTIN_DATASETS)
            raise ConfigError(f"--classes: {classes!r} is not a built-in table. {hint}")
        if card.has_class_names or stuff is not None:
            raise ConfigError("--classes is for a model without class names, and without --stuff.")
        if len((info := builtin_dataset(classes)).scored_classes) != len(names):
            raise ConfigError(f"it has {len(names)} classes, and {classes} has another number.")
        return info
    if stuff is not None:
        for name in (name for name in stuff if name not in names):
            raise ConfigError(f"--stuff: it has no class {name!r}. {suggest(name, names)}")
        return DatasetInfo.of(
            [Category(n, name, name not in stuff) for n, name in enumerate(names)]
        )

    whole, partial = list[list[Category]](), list[list[Category]]()
    for info in map(builtin_dataset, BUILTIN_DATASETS):
        rows = {_plain(info.categories[n].name): info.categories[n] for n in info.scored_classes}
        if names and all(_plain(name) in rows for name in names):
            found = whole if len(info.scored_classes) == len(names) else partial
            found.append([rows[_plain(name)] for name in names])
    readings = whole or partial
    if len({tuple(row.is_thing for row in rows) for rows in readings}) != 1:
        raise ConfigError(
            f"it does not say which of its classes are stuff ({some_of(names)}). List those with "
            '--stuff a,b, or give --stuff "" for none.'
            + " Or name its dataset, such as --classes coco_panoptic."
            * (not card.has_class_names)
        )
    return DatasetInfo.of([row._replace(name=n) for row, n in zip(readings[0], names, strict=True)])


def _plain(name: str) -> str:
    """ADE20K's names come with synonyms after a comma."""
    return re.split("[,;]", name)[0].strip().casefold()
