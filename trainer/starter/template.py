"""A recipe and a plan as a commented config."""

import math
import string
import textwrap
from collections.abc import Mapping
from importlib import resources

from deeplab.methods.starter import Plan, Recipe

_INDENTS = {"model": 2, "losses": 4, "solver": 4, "targets": 2, "evaluator": 2}


def fill_template(recipe: Recipe, plan: Plan, others: Mapping[str, str]) -> str:
    """`others` fill the places of config.template that depend on neither."""
    texts = {k: textwrap.indent(getattr(recipe, k), " " * n) for k, n in _INDENTS.items()}
    echo = (
        "\n  # Each crop is learnt from several times, so that the backbone need see it only once."
        f"\n  echo {{ steps: {plan.echo_steps} times: {plan.echoes} }}"
    )
    eval_steps = (
        f"\n  # Remove it to score all validation photos.\n  eval_steps: {plan.scored_images}"
    )
    tiles = "\n  # Your objects are too small for whole photos.\n  use_tiles: true"
    usual = (
        f"\n  # A much larger image may be cut into tiles.\n  usual_photo_side: {plan.photo_side}"
    )
    warmup = min(plan.steps // 20, 1000)
    interval = math.ceil(plan.steps / plan.evaluations)
    values = {
        **others,
        **vars(plan),
        **texts,
        "targets": texts["targets"] and f"\n{texts['targets']}",
        "echo": echo if plan.echoes > 1 else "",
        "eval_steps": eval_steps if plan.scored_images else "",
        "usual_side": usual if plan.photo_side else "",
        "tiles": tiles if plan.uses_tiles else "",
        "min_scale": recipe.scales[0],
        "max_scale": recipe.scales[1],
        "crop": list(plan.crop),
        "eval_crop": list(plan.eval_crop),
        "warmup_steps": warmup,
        "backbone_warmup": f"\n    backbone_warmup_steps: {2 * warmup}" * plan.backbone_waits,
        "eval_interval": interval,
        "save_steps": min(interval, 1000),
    }
    template = (resources.files(__package__) / "config.template").read_text("utf-8")
    return string.Template(template).substitute(values)
