"""The TFRecord container: writing it, indexing it, and reading one record."""

import contextlib
import functools
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from deeplab.datasets.identity import photo_digest
from deeplab.errors import DataError
from deeplab.io import files
from deeplab.protos.record_pb2 import Record

# A record is: its length, the length's checksum, the content, the content's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_LOOK_AHEAD = 512  # Indexing fetches so much at a time, which holds most small features at once.

IMAGE = "image/encoded"
NAME = "image/filename"
SEQUENCE = "video/sequence_id"
FRAME = "video/frame_id"


class IndexEntry(NamedTuple):
    """Where a record's content lies, and what says which photo it is."""

    offset: int
    length: int
    digest: str
    name: str
    sequence: str | None
    frame: str


def is_shard(path: str) -> bool:
    """By its first record's header. A shard may also be empty."""
    header = files.read_bytes(path, 0, _HEADER.size)
    return not header or header[8:] == _FOOTER.pack(_checksum(header[:8]))


def encode_record(record: Record) -> bytes:
    content = record.SerializeToString(deterministic=True)
    header = _HEADER.pack(len(content), _checksum(len(content).to_bytes(8, "little")))
    return header + content + _FOOTER.pack(_checksum(content))


def read_record(path: str, entry: IndexEntry) -> Record.Features:
    stored = files.read_bytes(path, entry.offset, entry.length + _FOOTER.size)
    # Slices of bytes would be copies, of several megabytes.
    content, footer = np.frombuffer(stored, np.uint8)[: entry.length], stored[entry.length :]
    if footer != _FOOTER.pack(_checksum(content)):
        raise DataError("it fails its checksum. Copy or convert the file again.")
    try:
        return Record.FromString(content.data).features  # type: ignore[arg-type]
    except DecodeError:
        raise DataError("it is not a tf.train.Example.") from None


def index_shard(path: str, size: int) -> list[IndexEntry]:
    """Skips over photos and labels, so it reads a few kilobytes of each record."""
    entries: list[IndexEntry] = []
    offset = 0
    with files.open_reader(path, _LOOK_AHEAD) as file:
        while offset < size:
            file.seek(offset)
            header = file.read(_HEADER.size)
            length, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
            if len(header) == _HEADER.size and checksum != _checksum(header[:8]):
                raise DataError(
                    f"{path} is damaged at record {len(entries) + 1}. Copy or convert it again."
                    if entries
                    else f"{path} is not an uncompressed TFRecord file."
                )
            start, offset = offset + _HEADER.size, offset + _HEADER.size + length + _FOOTER.size
            if offset > size:
                raise DataError(
                    f"{path} is truncated: record {len(entries) + 1} is incomplete. Copy or "
                    "convert it again."
                )
            entries.append(_skim(file, start, length))
    return entries


def _skim(file: BinaryIO, start: int, length: int) -> IndexEntry:
    texts, digest = dict[str, str](), f"{start}"

    def read_from(begin: int, offset: int, count: int) -> bytes:
        file.seek(begin + offset)
        return file.read(count)

    with contextlib.suppress(ValueError):  # Reading the record reports what is wrong with it.
        for key, begin, size in _byte_features(file, start, start + length):
            if key == IMAGE:
                digest = photo_digest(functools.partial(read_from, begin), size)
            elif key in (NAME, SEQUENCE, FRAME):
                texts[key] = file.read(size).decode(errors="replace")
    name, frame = texts.get(NAME, ""), texts.get(FRAME, "")
    return IndexEntry(start, length, digest, name, texts.get(SEQUENCE), frame)


def _byte_features(file: BinaryIO, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """The key, offset and size of each feature's first bytes value, with `file` standing at it."""

    def field(number: int) -> int:
        """Enters a protobuf field that holds bytes or a message, and returns its size."""
        if file.read(1) != bytes([number << 3 | 2]):
            return -1
        size, shift = 0, 0
        while (byte := int.from_bytes(file.read(1))) & 0x80 and shift < 64:
            size, shift = size | (byte & 0x7F) << shift, shift + 7
        if file.tell() + (size := size | byte << shift) > end:
            raise ValueError("A field reaches past its record.")
        return size

    file.seek(start)
    field(1)  # Record.features
    while file.tell() < end and (entry_size := field(1)) >= 0:  # An entry of the map.
        entry_end = file.tell() + entry_size
        key = file.read(max(field(1), 0)).decode(errors="replace")
        if field(2) > 0 and field(1) > 0 and (size := field(1)) >= 0:  # .bytes_list.value[0]
            yield key, file.tell(), size
        file.seek(entry_end)


def _checksum(content: bytes | np.ndarray) -> int:
    """TFRecord's masked CRC-32C."""
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
