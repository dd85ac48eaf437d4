"""Decides which tensor of a file belongs to which of our keys, before anything is read."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any

from deeplab.weights.checkpoint import CONVENTIONS, CheckpointFile
from deeplab.weights.encoder import DEEPLAB2_FAMILY, Encoder
from deeplab.weights.pretrained_config import MODEL_GARDEN, PretrainedConfig
from deeplab.weights.rules import Rule, Scheme
from deeplab.weights.tensor_file import Shape, TensorFile

Renames = Sequence[tuple[str, str]]

# Where an encoder hangs in a checkpoint: inside the Model Garden's wrapper, in a whole model, or
# at the root.
_ENCODER_ROOTS = ("backbone/_encoder/", "encoder/", "")
# Where the Model Garden's own backbone is stored if its trainer did not also list it at the root.
_GARDEN_ROOTS = re.compile(r"^model/(layer_with_weights-0|backbone)/(?=layer_with_weights-)")
_TRAINING_STATE = re.compile(
    r"(backbone_)?optimizer/|loss_scale/|training_weights/|global_step|"
    r"(thing_)?classes$|thresholds$|save_counter|.*_SLOT/|"
    r".*/(ExponentialMovingAverage|Adam\w*(_1)?|adam_[mv]|Momentum)$"
)


@dataclasses.dataclass
class Mapping:
    file: TensorFile
    rules: dict[str, Rule]  # By our key. A rule's source is a name in the file.
    conventions: PretrainedConfig
    scheme: Scheme | None = None  # None where the file uses our keys.
    paths: dict[str, str] = dataclasses.field(default_factory=dict)  # Object paths, by our key.
    skipped: list[str] = dataclasses.field(default_factory=list)
    objection: str = ""  # Why the file is of another network, whatever its shapes.

    @property
    def shapes(self) -> dict[str, Shape]:
        """As the tensors will be once they are transposed."""
        return {key: r.convert_shape(self.file.shapes[r.source]) for key, r in self.rules.items()}


def map_tensors(
    file: TensorFile, encoder: Any, keys: Collection[str], renames: Renames = ()
) -> Mapping:
    """The reading of `file` that explains the most tensors. `keys` are the model's."""
    names = {
        _renamed(name, renames): name for name in file.shapes if not _TRAINING_STATE.match(name)
    }
    names.pop("", None)
    schemes = encoder.schemes() if isinstance(encoder, Encoder) else ()
    readings = [_by_key(file, names, encoder, keys, renamed=bool(renames))]
    readings += [_by_scheme(file, names, scheme) for scheme in schemes]
    best = max(readings, key=lambda reading: len(reading.rules))
    best.skipped += sorted(file.shapes.keys() - names.values())
    return best


def _renamed(name: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return _GARDEN_ROOTS.sub("backbone/", name)


def _by_key(
    file: TensorFile, names: dict[str, str], encoder: Any, keys: Collection[str], *, renamed: bool
) -> Mapping:
    follows_graph = isinstance(file, CheckpointFile) and not renamed
    find = file.find if isinstance(file, CheckpointFile) and follows_graph else names.get
    inner = [key.removeprefix("encoder/") for key in keys if key.startswith("encoder/")]
    root = next((r for r in _ENCODER_ROOTS if any(find(r + key) for key in inner)), "encoder/")
    paths = {key: re.sub("^encoder/", root, key) for key in keys}
    rules = {key: Rule(name, key) for key, path in paths.items() if (name := find(path))}
    mapping = Mapping(file, rules, PretrainedConfig(), paths=paths if follows_graph else {})
    family = DEEPLAB2_FAMILY
    if description := find(root + CONVENTIONS):
        family, mapping.conventions = PretrainedConfig.parse(bytes(file.read(description)))
        mapping.skipped.append(description)
    if rules and isinstance(encoder, Encoder) and family != encoder.family:
        mapping.objection = f"They are of the {family} family, and this is of {encoder.family}."
    return mapping


def _by_scheme(file: TensorFile, names: dict[str, str], scheme: Scheme) -> Mapping:
    known = scheme.translate(names)
    rules = {
        f"encoder/{rule.target}": rule._replace(source=names[rule.source])
        for rule in known
        if rule.target
    }
    skipped = [names[rule.source] for rule in known if not rule.target]
    mapping = Mapping(file, rules, _conventions(file, scheme), scheme, skipped=skipped)
    strangers = sorted(names.keys() - {rule.source for rule in known})
    if stranger := next((name for name in strangers if re.match(scheme.trunk, name)), None):
        mapping.objection = f"They have a layer that it lacks: {stranger}."
    if file.card.architecture and not re.fullmatch(scheme.architectures, file.card.architecture):
        mapping.objection = f"They are of a {file.card.architecture}."
    return mapping


def _conventions(file: TensorFile, scheme: Scheme) -> PretrainedConfig:
    card, usual = file.card, scheme.conventions
    conventions = dataclasses.replace(
        usual, mean=card.mean or usual.mean, std=card.std or usual.std
    )
    if card.architecture.startswith("tf_"):  # timm's ports from TensorFlow.
        return dataclasses.replace(conventions, padding="same", batchnorm_epsilon=1e-3)
    # No checkpoint records its epsilon. The Garden's layers default to 1e-3, as our config does,
    # but the recipe with which its trainer makes ImageNet classifiers sets 1e-5.
    from_trainer = any(name.startswith("optimizer/") or "_SLOT/" in name for name in file.shapes)
    is_classifier = all(f"{name}/kernel" in file.shapes for _, name in scheme.classifier)
    if usual == MODEL_GARDEN and from_trainer and is_classifier:
        return dataclasses.replace(conventions, batchnorm_epsilon=1e-5)
    return conventions
