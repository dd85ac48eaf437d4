"""Pairs labels with their photos, by a rule that is learnt from all the names."""

import collections
import posixpath
import re
from collections.abc import Callable, Hashable, Mapping, Sequence

from deeplab.datasets.formats.base import Annotations, Candidate, Item
from deeplab.datasets.layout import LABELS, PHOTOS, PREVIEWS, sibling_folders
from deeplab.errors import DataError, some_of
from deeplab.io.folders import fold, images_in

_LABEL_TAGS = r"gtfine_\w+|masks?|labels?|seg|segmentation|annotation|gt|inst|instances?"
_TAGS = rf"{_LABEL_TAGS}|l|leftimg8bit|capture|image|img|rgb"
_TAG = re.compile(rf"[_.-]({_TAGS}|jpe?g|png)$|(?<![^/])(mask|label|image|img)[_-]")
_LABEL_TAG = re.compile(rf"(?<![a-z])({_LABEL_TAGS})(?![a-z])")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_NEARLY_ALL = 0.9

Key = Callable[[str], Hashable]


def match(labels: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """The partner of each label that has exactly one, by the strictest rule that finds any."""
    partners: dict[str, str] = {}
    is_flat = any("/" not in "".join(side) for side in (labels, others))
    rules: list[Callable[[], tuple[Key, Key]]] = [
        lambda: (_stem, _stem),
        lambda: (_untagged, _untagged),
        lambda: _learn(labels, others, _stem),
        # Only if one side has no folders, lest day1/7 take the photo of day2/7.
        *[lambda: (_untagged_base, _untagged_base), lambda: _learn(labels, others, _base)]
        * is_flat,
    ]
    for rule in rules:
        if not (waiting := [label for label in labels if label not in partners]):
            break
        (label_key, other_key), taken = rule(), set(partners.values())
        candidates = collections.defaultdict(list)
        for other in (name for name in others if name not in taken):
            candidates[other_key(other)].append(other)
        rivals = collections.Counter(map(label_key, waiting))
        for label in waiting:
            if (key := label_key(label)) and rivals[key] == len(candidates[key]) == 1:
                partners[label] = candidates[key][0]
    return partners


def best_sibling(
    labels: Sequence[str], folders: Mapping[str, Sequence[str]]
) -> tuple[str, dict[str, str]]:
    """Of several folders' files, those that partner the most labels."""
    matches = {folder: match(labels, names) for folder, names in folders.items()}
    return max(matches.items(), key=lambda pair: len(pair[1]), default=("", {}))


def photo_folders(path: str, image_dir: str) -> dict[str, list[str]]:
    """The folders where the photos of a folder of labels may be, each with its images."""
    siblings = (f for f in sibling_folders(path, PHOTOS) if not LABELS.search(_own_part(f, path)))
    return {f: list(images_in(f)) for f in ([image_dir.rstrip("/")] if image_dir else siblings)}


def find_partners(
    path: str,
    labels: Sequence[str],
    image_dir: str,
    beside: Sequence[str],
    *,
    required: bool = True,
) -> tuple[str, dict[str, str], list[str]]:
    """The photos' folder, each label's photo in it, and the photos that are left over."""
    folders: dict[str, Sequence[str]] = {path: beside} if beside and not image_dir else {}
    folder, partners = best_sibling(labels, folders)
    if len(partners) < len(labels):
        others = photo_folders(path, image_dir)
        folders |= {f: beside if f == path else names for f, names in others.items()}
        folder, partners = best_sibling(labels, folders)
    if required and not partners:
        _refuse_rivals(path, labels, folders)
        where = f"in {some_of(folders)}" if folders else "in or beside it"
        raise DataError(
            f"{path} holds labels, but no photo named like {labels[0]} is {where}. Say where the "
            "photos are with --images (image_dir in a config)."
        )
    return folder, partners, sorted(set(folders.get(folder, ())) - set(partners.values()))


def divide(candidate: Candidate) -> tuple[Sequence[str], Sequence[str]]:
    """A folder's images as masks, and the photos among them. Without any masks it gives none."""
    path, names = candidate.path, candidate.images
    if candidate.only:
        return candidate.labels(""), sorted(set(names) - set(candidate.only))
    for family_of in (_label_folder, _label_word):
        if found := _one_family(path, names, family_of):
            return found
    folders = photo_folders(path, candidate.image_dir)
    if path not in folders and len(best_sibling(names, folders)[1]) >= len(names) / 2:
        return names, []
    stems = collections.Counter(map(_stem, names))
    for family_of in (lambda n: _suffix(n, stems), lambda n: _lossless_twin(n, stems)):
        if found := _one_family(path, names, family_of):
            return found
    if any(PHOTOS.search(posixpath.dirname(name)) and not _label_folder(name) for name in names):
        return [], []
    is_named_so = LABELS.search(" ".join(path.split("/")[-2:])) or candidate.mask_kind
    return names if is_named_so or candidate.image_dir or any(map(_label_word, names)) else [], []


class LabelImages(Annotations):
    """A folder with one label image for each photo."""

    def __init__(
        self,
        path: str,
        labels: Sequence[str],
        image_dir: str,
        beside: Sequence[str] = (),
        *,
        whole: bool = True,
    ) -> None:
        """`labels` are relative to `path`, and so are the photos that lie `beside` them.

        Unless `labels` are the `whole` folder's, the photos that are left over are another split's.
        """
        super().__init__(path)
        self.labels = [f"{path}/{label}" for label in labels]
        folder, photos, spare = find_partners(path, labels, image_dir, beside)

        def item(number: int, label: str) -> Item:
            if label in photos:
                return Item(str(number), photos[label], f"{folder}/{photos[label]}")
            fault = f"{path}/{label} has no photo, or several, of its name in {folder}."
            return Item(str(number), label, "", f"{fault} Give it one, or remove the mask.")

        self.items = [item(number, label) for number, label in enumerate(labels, start=1)]
        if whole and spare:
            self.notes.append(f"{some_of(spare, 3)} in {folder} has no mask, and is left out.")


def _stem(name: str) -> str:
    return posixpath.splitext(fold(name))[0]


def _base(name: str) -> str:
    return posixpath.basename(_stem(name))


def _untagged(name: str) -> str:
    """a/b for a/b.JPG and for a/b_mask.png."""
    return _TAG.sub("", _stem(name))


def _untagged_base(name: str) -> str:
    return posixpath.basename(_untagged(name))


def _learn(
    labels: Sequence[str], others: Sequence[str], text: Callable[[str], str]
) -> tuple[Key, Key]:
    """Keys without the words that mark a side: known ones, and those in nearly all its names."""
    counts = [
        collections.Counter(word for name in side for word in set(_TOKEN.findall(text(name))))
        for side in (labels, others)
    ]

    def key_for(names: Sequence[str], side: int) -> Key:
        own, other = counts[side], counts[1 - side]
        usual = {token for token, count in own.items() if count >= _NEARLY_ALL * len(names)}
        marks = {word for word in usual if not word.isdecimal() and word not in other}
        marks |= {w for w in own if PHOTOS.fullmatch(w) or (not side and _LABEL_TAG.fullmatch(w))}
        fields = collections.Counter(f for n in names for f in set(re.findall(r"[^\W_]+", text(n))))

        def key(name: str) -> Hashable:
            tokens: list[str] = []
            for field in re.findall(r"[^\W_]+", text(name)):
                parts = _TOKEN.findall(field)
                # A number goes with its word if it never varies, as in manual1 or 1stHO.
                is_constant = fields[field] >= _NEARLY_ALL * len(names) and field != text(name)
                if not (is_constant and marks & set(parts) and (len(names) > 1 or tokens)):
                    tokens += [
                        p.lstrip("0") if p.isdecimal() else p for p in parts if p not in marks
                    ]
            return tuple(tokens)

        return key

    return key_for(labels, 0), key_for(others, 1)


def _one_family(
    path: str, names: Sequence[str], family_of: Callable[[str], str]
) -> tuple[list[str], list[str]] | None:
    """The masks and the photos, if `family_of` gives masks a glob and photos none."""
    families = collections.defaultdict(list)
    for name in names:
        if not PREVIEWS.search(name):
            families[family_of(name)].append(name)
    photos = families.pop("", [])
    full = {
        glob: members
        for glob, members in families.items()
        if len(photos) >= len(members) / 2 and len(match(members, photos)) >= len(members) / 2
    }
    largest = max(map(len, full.values()), default=0)
    full = {glob: members for glob, members in full.items() if len(members) >= largest / 2}
    if len(full) > 1 and largest >= len(photos) / 2:
        raise _several_kinds(path, list(full))
    is_evident = largest >= len(photos) / 2 or family_of in (_label_folder, _label_word)
    return (next(iter(full.values())), photos) if len(full) == 1 and is_evident else None


def _label_folder(name: str) -> str:
    """For Tile 1/masks/a.png beside Tile 1/images/a.jpg."""
    parts = [part if LABELS.search(part) else "*" for part in name.split("/")[:-1]]
    return "/".join([*parts, "*"]) if set(parts) - {"*"} else ""


def _label_word(name: str) -> str:
    base = posixpath.basename(name)
    found = _LABEL_TAG.search(_stem(base))
    return f"{'*/' * name.count('/')}*{base[found.start() : found.end()]}*" if found else ""


def _suffix(name: str, stems: Mapping[str, int]) -> str:
    """For a_1stHO.png beside a.jpg."""
    stem = posixpath.splitext(name)[0]
    cuts = [m.start() for m in re.finditer(r"[_. -]", stem) if fold(stem[: m.start()]) in stems]
    return f"{'*/' * name.count('/')}*{name[cuts[-1] :]}" if cuts else ""


def _lossless_twin(name: str, stems: Mapping[str, int]) -> str:
    return "*.png" if stems[_stem(name)] == 2 and name.lower().endswith(".png") else ""


def _refuse_rivals(path: str, labels: Sequence[str], folders: Mapping[str, Sequence[str]]) -> None:
    stems = collections.Counter(_stem(name) for names in folders.values() for name in names)
    if len(globs := {_suffix(label, stems) for label in labels} - {""}) > 1:
        raise _several_kinds(path, sorted(globs))


def _several_kinds(path: str, globs: Sequence[str]) -> DataError:
    return DataError(
        f"{path} holds several masks for each photo ({some_of(globs)}). Say which to use, as in "
        f"'{path}/{globs[0]}'."
    )


def _own_part(sibling: str, folder: str) -> str:
    """The name in which a sibling differs from its folder."""
    return " ".join(set(sibling.split("/")) - set(folder.split("/")))
