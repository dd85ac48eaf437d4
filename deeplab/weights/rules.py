"""Tables that translate another library's tensor names to our keys."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from deeplab.weights.pretrained_config import PYTORCH_IMAGENET, PretrainedConfig

OIHW_TO_HWIO = (2, 3, 1, 0)
DEPTHWISE_TO_HWCM = (2, 3, 0, 1)

_SLOT = re.compile(r"\{(\w+)([+-]\d+)?\}")


class Rule(NamedTuple):
    """`{n}` in `source` matches a number, which `target` can use as `{n}` or as `{n+1}`."""

    source: str
    target: str | None  # None skips the tensor on purpose; the report still lists it.
    axes: tuple[int | None, ...] = ()  # The transposition; None inserts an axis.
    edit: Callable[[np.ndarray], np.ndarray] = np.asarray  # What comes before that.

    def apply(self, name: str) -> "Rule | None":
        """This rule with its numbers filled in, if it matches the whole of `name`."""
        if not (match := _pattern(self.source).fullmatch(name)):
            return None
        target = self.target and _SLOT.sub(
            lambda slot: str(int(match[slot[1]]) + int(slot[2] or 0)), self.target
        )
        return self._replace(source=name, target=target)

    def convert(self, values: np.ndarray) -> np.ndarray:
        """A tensor of another rank is left as it is, to be reported by its shape."""
        values, order = self.edit(values), [axis for axis in self.axes if axis is not None]
        if len(order) != values.ndim:
            return values
        new_axes = [place for place, axis in enumerate(self.axes) if axis is None]
        return np.expand_dims(values.transpose(order), new_axes)

    def convert_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.convert(np.broadcast_to(np.int8(0), shape)).shape


class Scheme(NamedTuple):
    """One library's names for one network."""

    rules: Sequence[Rule]
    trunk: str
    """A pattern for the start of the backbone's names. If no rule knows such a tensor, the file
    is of a related network, which would give other features."""
    classifier: Sequence[tuple[str, str]] = ()
    """After global pooling: (kind, name) of each layer. See `inference.classifier`."""
    conventions: PretrainedConfig = PYTORCH_IMAGENET
    architectures: str = ".*"  # A pattern for timm's name of the network, where the file has one.

    def translate(self, names: Collection[str]) -> list[Rule]:
        """The rules that match, filled in. Of two with one target, the later is to count."""
        heads = [Rule(name + leaf, None) for _, name in self.classifier for leaf in _LEAVES]
        filled = (
            rule.apply(name)
            for rule in [*self.rules, *heads]
            for name in (names if "{" in rule.source else [rule.source] * (rule.source in names))
        )
        return list(filter(None, filled))


_LEAVES = (".weight", ".bias", "/kernel", "/bias", "/gamma", "/beta")


@functools.cache
def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>\\d+)", re.escape(source)))


def pytorch_conv_norm(conv: str, norm: str, target: str, *, depthwise: bool = False) -> list[Rule]:
    """From a PyTorch convolution and its batch norm to a `ConvNorm`."""
    kernel = "_depthwise_conv/depthwise_kernel" if depthwise else "_conv/kernel"
    return [
        Rule(
            f"{conv}.weight", f"{target}/{kernel}", DEPTHWISE_TO_HWCM if depthwise else OIHW_TO_HWIO
        ),
        Rule(f"{norm}.weight", f"{target}/_batch_norm/gamma"),
        Rule(f"{norm}.bias", f"{target}/_batch_norm/beta"),
        Rule(f"{norm}.running_mean", f"{target}/_batch_norm/moving_mean"),
        Rule(f"{norm}.running_var", f"{target}/_batch_norm/moving_variance"),
        Rule(f"{norm}.num_batches_tracked", None),
    ]


def pytorch_linear(source: str, target: str, axes: tuple[int, ...] = OIHW_TO_HWIO) -> list[Rule]:
    return [
        Rule(f"{source}.weight", f"{target}/kernel", axes),
        Rule(f"{source}.bias", f"{target}/bias"),
    ]


def pytorch_layer_norm(source: str, target: str) -> list[Rule]:
    return [Rule(f"{source}.weight", f"{target}/gamma"), Rule(f"{source}.bias", f"{target}/beta")]


def keras_conv_norm(conv: str, norm: str, target: str) -> list[Rule]:
    leaves = ("gamma", "beta", "moving_mean", "moving_variance")
    norms = (Rule(f"{norm}/{leaf}", f"{target}/_batch_norm/{leaf}") for leaf in leaves)
    return [Rule(f"{conv}/kernel", f"{target}/_conv/kernel"), *norms]
