"""PyTorch's .pth, .pt and .bin files, read without PyTorch and without running their code."""

import io
import math
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from deeplab.errors import WeightsError
from deeplab.weights.plain_pickle import MALFORMED, load_plain, plain_dict
from deeplab.weights.tensor_file import TensorFile

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_WRAPPERS = ("state_dict", "model", "model_state_dict")
_PREFIXES = ("module.", "_orig_mod.")  # Left by DataParallel and by torch.compile.
_TYPES = {
    "Double": "f8",
    "Float": "f4",
    "Half": "f2",
    "BFloat16": ml_dtypes.bfloat16,
    "Long": "i8",
    "Int": "i4",
    "Short": "i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    length: int

    @property
    def size(self) -> int:
        return self.length * self.dtype.itemsize


class _Tensor(NamedTuple):
    """A view of a storage. Offset and strides count elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any, *_: Any) -> _Tensor:
    if not isinstance(storage, _Storage) or not len(shape) == len(strides) <= 16:
        raise ValueError("a tensor is malformed")
    if not all(isinstance(n, int) and 0 <= n < 2**48 for n in (offset, *shape, *strides)):
        raise ValueError("a tensor has an impossible size")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if math.prod(shape) and last >= storage.length:
        raise ValueError("a tensor reaches past its storage")
    return _Tensor(storage, offset, tuple(shape), tuple(strides))


def _unchanged(value: Any = (), *_: Any) -> Any:
    return value


_NAMES: dict[str, Any] = {
    "collections.OrderedDict": plain_dict,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _unchanged,
    **dict.fromkeys(
        ("torch.Size", "__builtin__.set", "builtins.set", "_codecs.encode"), _unchanged
    ),
    **{f"torch.{name}Storage": np.dtype(code) for name, code in _TYPES.items()},
}


class PyTorchFile(TensorFile):
    """The zip format of PyTorch 1.6 and later, or the stream of pickles before it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._storages: dict[str, _Storage] = {}
        self._last: tuple[str, bytes] | None = None
        with self._explained(), open(path, "rb") as file:
            self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._zip = zipfile.ZipFile(path) if self._content[:2] == b"PK" else None
            self._tensors = _state_dict(
                self._open_zip(self._zip) if self._zip else self._open_legacy()
            )
        self.shapes = {name: tensor.shape for name, tensor in self._tensors.items()}

    def read(self, name: str) -> np.ndarray:
        storage, offset, shape, strides = self._tensors[name]
        with self._explained():
            if math.prod(shape) > max(len(self._content), 2**24):  # Strides of 0 repeat values.
                raise ValueError(f"{name} is larger than the file")
            values = np.frombuffer(self._bytes(storage), storage.dtype)[offset:]
            steps = [stride * values.itemsize for stride in strides]
            raw = values.view(f"u{values.itemsize}")  # as_strided does not know bfloat16.
            return np.lib.stride_tricks.as_strided(raw, shape, steps).copy().view(storage.dtype)

    def _open_zip(self, archive: zipfile.ZipFile) -> Any:
        members = {name.partition("/")[2]: info for name, info in archive.NameToInfo.items()}
        if any(info.file_size > len(self._content) for info in members.values()):
            raise ValueError("an entry claims to be larger than the file")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("it was saved on a big-endian machine")
        content = self._unpickle(io.BytesIO(archive.read(members["data.pkl"])))
        self._members = {key: members[f"data/{key}"] for key in self._storages}
        if any(self._members[key].file_size != s.size for key, s in self._storages.items()):
            raise ValueError("a storage does not have its stated size")
        return content

    def _open_legacy(self) -> Any:
        stream = self._content
        if stream[257:262] == b"ustar":
            raise WeightsError("it is in PyTorch's tar format of 2017. Use a newer copy.")
        if self._unpickle(stream) != _LEGACY_MAGIC:
            raise ValueError("it does not start as one")
        _, system, content, order = (self._unpickle(stream) for _ in range(4))
        if not system["little_endian"]:
            raise ValueError("it was saved on a big-endian machine")
        self._starts, position = {}, stream.tell()
        for key in order:
            storage = self._storages[_text(key)]
            if int.from_bytes(stream[position : position + 8], "little") != storage.length:
                raise ValueError("a storage does not have its stated size")
            self._starts[key] = position + 8
            position += 8 + storage.size
        if position > len(stream) or self._starts.keys() != self._storages.keys():
            raise ValueError("it ends too early")
        return content

    def _unpickle(self, stream: Any) -> Any:
        return load_plain(stream, _NAMES, self._note_storage)

    def _note_storage(self, reference: Any) -> _Storage:
        kind, dtype, key, _, length, *view = reference
        if _text(kind) != "storage":  # Old files refer to the source code of classes this way.
            raise WeightsError("it holds a whole module. Save only the state dict.")
        if not (isinstance(dtype, np.dtype) and isinstance(length, int) and length >= 0) or any(
            view
        ):
            raise ValueError("a storage is malformed")
        storage = _Storage(_text(key), dtype, length)
        if self._storages.setdefault(key, storage) != storage:
            raise ValueError("a storage is described in two ways")
        return storage

    def _bytes(self, storage: _Storage) -> bytes:
        if not self._last or self._last[0] != storage.key:  # Neighbours often share one.
            if self._zip:
                content = self._zip.read(self._members[storage.key])
            else:
                start = self._starts[storage.key]
                content = self._content[start : start + storage.size]
            if len(content) != storage.size:
                raise ValueError("a storage does not have its stated size")
            self._last = storage.key, content
        return self._last[1]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except WeightsError as error:
            raise WeightsError(f"{self.path}: {error}") from None
        except (
            *MALFORMED,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
        ) as error:
            cause = str(error)[:100]
            raise WeightsError(
                f"{self.path} is not a whole PyTorch weights file ({cause})."
            ) from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a name is not text")
    return value


def _state_dict(content: Any) -> dict[str, _Tensor]:
    """The tensors of a state dict, which a training checkpoint may have wrapped."""
    for _ in range(3):
        if not isinstance(content, dict):
            break
        inner = next(
            (content[key] for key in _WRAPPERS if isinstance(content.get(key), dict)), None
        )
        if inner is not None:
            content = inner
        elif tensors := {str(k): v for k, v in content.items() if isinstance(v, _Tensor)}:
            for prefix in _PREFIXES * 2:
                tensors = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
            return tensors
    raise WeightsError(f"it has no tensors, at its top or under {', '.join(_WRAPPERS)}.")
