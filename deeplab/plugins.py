"""Methods, backbones and formats from other packages. Importing such a module registers them."""

import functools
import importlib.metadata


@functools.cache
def load_plugins() -> None:
    for entry in importlib.metadata.entry_points(group="deeplab.plugins"):
        entry.load()
