"""Tables that translate another library's tensor names to our keys."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

OIHW_TO_HWIO = (2, 3, 1, 0)

_SLOT = re.compile(r"\{(\w+)([+-]\d+)?\}")


class Rule(NamedTuple):
    """`{n}` in `source` matches a number, which `target` can use as `{n}` or as `{n+1}`."""

    source: str
    target: str | None  # None skips the tensor on purpose; the report still lists it.
    axes: tuple[int, ...] | None = None

    def apply(self, name: str) -> "Rule | None":
        """This rule with its numbers filled in, if it matches the whole of `name`."""
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>\\d+)", re.escape(self.source))
        if not (match := re.fullmatch(pattern, name)):
            return None
        target = self.target and _SLOT.sub(
            lambda slot: str(int(match[slot[1]]) + int(slot[2] or 0)), self.target
        )
        return Rule(name, target, self.axes)


def pytorch_conv_norm(conv: str, norm: str, target: str) -> list[Rule]:
    """Rules from a PyTorch convolution and its batch norm to a `ConvNorm`."""
    return [
        Rule(f"{conv}.weight", f"{target}/_conv/kernel", OIHW_TO_HWIO),
        Rule(f"{norm}.weight", f"{target}/_batch_norm/gamma"),
        Rule(f"{norm}.bias", f"{target}/_batch_norm/beta"),
        Rule(f"{norm}.running_mean", f"{target}/_batch_norm/moving_mean"),
        Rule(f"{norm}.running_var", f"{target}/_batch_norm/moving_variance"),
        Rule(f"{norm}.num_batches_tracked", None),
    ]


def translate(names: Iterable[str], schemes: Mapping[str, Sequence[Rule]]) -> list[Rule]:
    """One filled-in rule for each name that the best-fitting scheme knows."""
    names = list(names)
    translations = (
        [filled for name in names if (filled := _only_match(name, rules))]
        for rules in schemes.values()
    )
    return max(translations, key=len, default=[])


def _only_match(name: str, rules: Sequence[Rule]) -> Rule | None:
    matches = [filled for rule in rules if (filled := rule.apply(name))]
    if len(matches) > 1:
        raise AssertionError(f"{name} matches several rules: {matches}")
    return matches[0] if matches else None
