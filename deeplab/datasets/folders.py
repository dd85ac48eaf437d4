"""Finds files by the names that annotation files give them, which often come from another disk."""

import posixpath
import unicodedata
import urllib.parse
from collections.abc import Iterator

import tensorflow as tf

from deeplab.datasets.files import gfile
from deeplab.datasets.images import PHOTO_SUFFIXES


def fold(name: str) -> str:
    """What a name keeps on every system: macOS splits accents, and web tools escape spaces."""
    return unicodedata.normalize("NFC", urllib.parse.unquote(name)).casefold()


def list_folder(folder: str) -> list[str]:
    """Without hidden entries, such as the "._" twins that macOS leaves."""
    try:
        names = (name.rstrip("/") for name in gfile.listdir(folder))
        return sorted(name for name in names if not name.startswith((".", "__MACOSX")))
    except tf.errors.OpError:
        return []


def subfolders(folder: str) -> list[str]:
    names = (name for name in list_folder(folder) if not name.lower().endswith(PHOTO_SUFFIXES))
    return [name for name in names if gfile.isdir(f"{folder}/{name}")]


def images_in(folder: str, depth: int = 4) -> Iterator[str]:
    """The image files in and below `folder`, relative to it."""
    yield from (name for name in list_folder(folder) if name.lower().endswith(PHOTO_SUFFIXES))
    for child in subfolders(folder) if depth else []:
        yield from (f"{child}/{name}" for name in images_in(f"{folder}/{child}", depth - 1))


def parent_of(path: str) -> str:
    return posixpath.dirname(path) if "://" in path else posixpath.normpath(f"{path}/..")


class Finder:
    """Lists each folder once, which is far quicker than asking after every file."""

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, str | None]] = {}

    def exactly(self, folder: str, name: str) -> str | None:
        """The path of `name` under `folder`, up to case and the spelling of accents."""
        for part in filter(None, name.split("/")):
            listing = self._listing(folder)
            entry = part if part in (".", "..") else listing.get(part) or listing.get(fold(part))
            if not entry:
                return None
            folder = posixpath.join(folder, entry)
        return folder if name else None

    def loosely(self, folder: str, name: str) -> str | None:
        """Also tries `name` less its leading folders, and as an absolute path."""
        parts = name.split("/")
        paths = (self.exactly(folder, "/".join(parts[start:])) for start in range(len(parts)))
        found = next(filter(None, paths), None)
        return found or (name if name.startswith("/") and gfile.exists(name) else None)

    def _listing(self, folder: str) -> dict[str, str | None]:
        if folder not in self._listings:
            names = list_folder(folder)
            folded: dict[str, str | None] = {}
            for name in names:  # Two files that fold alike answer only to their own names.
                folded[fold(name)] = None if fold(name) in folded else name
            self._listings[folder] = folded | {name: name for name in names}
        return self._listings[folder]
