"""Finds files by the names that annotation files give them, which often come from another disk."""

import itertools
import os
import posixpath
import unicodedata
import urllib.parse
from collections.abc import Iterator, Sequence

from deeplab.io.files import attempt, exists, is_folder, list_names
from deeplab.io.images import PHOTO_SUFFIXES
from deeplab.io.storage import is_remote


def fold(name: str) -> str:
    """What a name keeps on every system: macOS splits accents, and web tools escape spaces."""
    return unicodedata.normalize("NFC", urllib.parse.unquote(name)).casefold()


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def list_folder(folder: str) -> list[str]:
    """Without hidden entries, such as the "._" twins that macOS leaves."""
    return [name for name in list_names(folder) if not is_hidden(name)]


def subfolders(folder: str) -> list[str]:
    """Hidden ones aside."""
    if not is_remote(folder) and is_folder(folder):
        names = attempt(
            folder, "listed", lambda: [e.name for e in os.scandir(folder) if e.is_dir()]
        )
        return sorted(name for name in names if not is_hidden(name))
    # In a bucket each question is a request, so none is asked about what is plainly a file.
    suffixes = (*PHOTO_SUFFIXES, ".json", ".txt", ".xml", ".tfrecord")
    names = [name for name in list_folder(folder) if not name.lower().endswith(suffixes)]
    return [name for name in names if is_folder(f"{folder}/{name}")]


def files_in(folder: str, *, hidden: bool = False, _above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files in and below `folder`, relative to it. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) in _above:
        return
    children = subfolders(folder)
    names = list_names(folder) if hidden else list_folder(folder)
    yield from sorted(set(names) - set(children))
    for child in children:
        below = files_in(f"{folder}/{child}", hidden=hidden, _above=(*_above, real))
        yield from (f"{child}/{name}" for name in below)


def images_in(folder: str, *, deep: bool = True) -> Iterator[str]:
    names = files_in(folder) if deep else list_folder(folder)
    return (name for name in names if name.lower().endswith(PHOTO_SUFFIXES))


def parent_of(path: str) -> str:
    return posixpath.dirname(path) if "://" in path else posixpath.normpath(f"{path}/..")


def common_folder(paths: Sequence[str]) -> str:
    """`posixpath.commonpath` would take a slash out of gs://."""
    columns = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "/".join(parts[0] for parts in itertools.takewhile(lambda c: len(set(c)) == 1, columns))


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
        return found or (name if name.startswith("/") and exists(name) else None)

    def by_stem(self, folder: str, stem: str) -> str | None:
        """The image called `stem` and any extension."""
        return next(
            filter(None, (self.exactly(folder, stem + end) for end in PHOTO_SUFFIXES)), None
        )

    def _listing(self, folder: str) -> dict[str, str | None]:
        if folder not in self._listings:
            names = list_folder(folder)
            folded: dict[str, str | None] = {}
            for name in names:  # Two files that fold alike answer only to their own names.
                folded[fold(name)] = None if fold(name) in folded else name
            self._listings[folder] = folded | {name: name for name in names}
        return self._listings[folder]
