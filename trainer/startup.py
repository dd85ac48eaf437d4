"""Brings TensorFlow into a command's process in as little time as it allows."""

import gc
import importlib
import sys

# TensorFlow and Keras import these if they are installed, for features that no command uses.
_OPTIONAL = ("IPython", "h5py", "matplotlib", "pandas", "psutil", "scipy", "sklearn")
_FOR_TPUS = ("googleapiclient", "oauth2client")  # To find one by its name.


def import_tensorflow(*, for_tpus: bool = False) -> None:
    """Not for a library: Keras goes on believing that the optional packages are missing."""
    if "tensorflow" in sys.modules:
        return
    unused = _OPTIONAL if for_tpus else _OPTIONAL + _FOR_TPUS
    hidden = [name for name in unused if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # Imports make a million objects and no garbage.
    try:
        for name in ("deeplab", "tensorflow", "keras"):
            importlib.import_module(name)
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()  # Nor need any later collection look at them, or the one at exit.
        gc.enable()
    gc.set_threshold(100_000)  # Tracing makes many more.
