"""TensorFlow checkpoints, written and read through a view that has DeepLab2's object names.

Restoring straight into Keras 3 layers loses weights without a word: a convolution tracks
`_kernel` where older checkpoints say `kernel`. A view is a tree of plain `Checkpoint` nodes
whose leaves are the model's variables.
"""

import collections
import functools
import posixpath
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from deeplab.errors import DamagedError, DataError, WeightsError
from deeplab.io import files
from deeplab.io.folders import list_folder
from deeplab.io.storage import first_line, is_remote
from deeplab.layers.base import Layer, Role
from deeplab.weights.encoder import Encoder
from deeplab.weights.tensor_file import TensorFile

Variable: TypeAlias = keras.Variable | tf.Variable

CONVENTIONS, CLASSES, THINGS, THRESHOLDS = "conventions", "classes", "thing_classes", "thresholds"
_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def variables_of(items: Mapping[str, Any]) -> dict[str, Variable]:
    """The variables of named layers, or of any other trackable objects, by checkpoint key."""
    variables: dict[str, Variable] = {}
    seen = set()
    queue = collections.deque(items.items())
    while queue:
        key, item = queue.popleft()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Variable):
            variables[key] = item
        else:
            ours = isinstance(item, Layer)
            parts = item.parts() if ours else tf.train.TrackableView.children(item).items()
            queue.extend((f"{key}/{name}", part) for name, part in parts)
    return variables


def roles_of(items: Mapping[str, Any]) -> dict[str, Role]:
    """Of the variables of last layers, by checkpoint key."""
    layers: list[tuple[str, Any]] = [
        (name, item) for name, item in items.items() if isinstance(item, Layer)
    ]
    layers += [(f"{name}/{key}", part) for name, item in layers for key, part in item.walk()]
    last = ((name, part) for name, part in layers if getattr(part, "role", None))
    return {f"{name}/{key}": part.role for name, part in last for key in part.variables_by_key()}


def checkpoint_of(items: Mapping[str, Any]) -> tf.train.Checkpoint:
    """A view for saving `items`, with the conventions of the encoder among them."""
    variables = variables_of(items)
    if isinstance(encoder := items.get("encoder"), Encoder):
        variables[f"encoder/{CONVENTIONS}"] = tf.Variable(encoder.conventions.dump(encoder.family))
    return _view(variables)


def _view(variables: Mapping[str, Variable]) -> tf.train.Checkpoint:
    children: dict[str, Any] = {}
    below: dict[str, dict[str, Variable]] = collections.defaultdict(dict)
    for key, variable in variables.items():
        name, _, rest = key.partition("/")
        if rest:
            below[name][rest] = variable
        else:
            children[name] = variable.value if isinstance(variable, keras.Variable) else variable
    return tf.train.Checkpoint(**children, **{name: _view(part) for name, part in below.items()})


class CheckpointFile(TensorFile):
    """The tensors of a checkpoint, by their keys less TensorFlow's suffix.

    TensorFlow's reader reports a failed request just as it does bad bytes, and on a bucket it
    fetches much of the file many times. So a remote checkpoint, and any that seems damaged, is
    copied to this machine once. Only what is wrong with that copy is damage.
    """

    def __init__(self, prefix: str) -> None:
        self.path = self._local = prefix
        if is_remote(prefix):
            self._copy_here()
        shapes = self._reading(lambda: self._reader.get_variable_to_shape_map())
        if shapes.pop(_GRAPH, None) is not None:
            self._nodes = TrackableObjectGraph.FromString(self._tensor(_GRAPH)).nodes
            self._suffix = _SUFFIX
        elif any(key.startswith("moat/") for key in shapes):  # It has names, and no paths.
            self._nodes, self._suffix = TrackableObjectGraph(nodes=[{}]).nodes, ""
        else:
            raise WeightsError(f"{prefix} is a TensorFlow 1 checkpoint, which cannot be loaded.")
        self.shapes = {key.removesuffix(_SUFFIX): tuple(shape) for key, shape in shapes.items()}

    def find(self, path: str) -> str | None:
        """The key of the variable at `path`. One with several paths is stored under just one."""
        node = self._nodes[0]
        for name in path.split("/"):
            child = next((edge for edge in node.children if edge.local_name == name), None)
            if child is None:
                return None
            node = self._nodes[child.node_id]
        keys = (attribute.checkpoint_key.removesuffix(_SUFFIX) for attribute in node.attributes)
        return next((key for key in keys if key in self.shapes), None)

    def read(self, key: str) -> np.ndarray:
        return self._tensor(key + self._suffix)

    def verify(self) -> None:
        """Reads every tensor against its checksum, one at a time."""
        for key in self.shapes:
            values = np.asarray(self.read(key))
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise DamagedError(f"{self.path} holds NaN or infinite values, in {key}.")

    def restore(self, variables: Mapping[str, Variable]) -> None:
        """Fills variables from the given paths, which `find` has confirmed, and no others."""
        view = _view(variables)
        self._reading(
            lambda: view.read(self._local).expect_partial().assert_existing_objects_matched()
        )

    @functools.cached_property
    def _reader(self) -> Any:
        return tf.compat.v1.train.NewCheckpointReader(self._local)

    def _tensor(self, key: str) -> Any:
        return self._reading(lambda: self._reader.get_tensor(key))

    def _reading(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except tf.errors.ResourceExhaustedError:
            raise
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
            if self._local != self.path:
                raise self._damaged(first_line(error).replace(self._local, self.path)) from None
        self._copy_here()
        return self._reading(read)

    def _copy_here(self) -> None:
        (folder, name), scratch = posixpath.split(self.path), tempfile.mkdtemp(prefix="deeplab-")
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        try:
            for part in files.list_names(folder or "."):
                if part == f"{name}.index" or part.startswith(f"{name}.data-"):
                    files.download(posixpath.join(folder, part), f"{scratch}/{part}")
        except DataError as error:  # A trainer has deleted it meanwhile.
            raise self._damaged(str(error)) from None
        self._local = f"{scratch}/{name}"
        vars(self).pop("_reader", None)

    def _damaged(self, cause: str) -> DamagedError:
        return DamagedError(f"{self.path} is damaged or incomplete ({cause}). Copy it again.")


def checkpoints_in(folder: str) -> list[str]:
    """The prefixes of a folder's checkpoints, from the lowest number to the highest."""
    names = [name[: -len(".index")] for name in list_folder(folder) if name.endswith(".index")]
    names.sort(key=lambda name: ([int(digits) for digits in re.findall(r"\d+", name)][-1:], name))
    return [f"{folder.rstrip('/')}/{name}" for name in names]
