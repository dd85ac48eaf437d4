"""Where exporters and public datasets put their annotations and photos."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from deeplab.errors import DataError, some_of
from deeplab.io.files import is_folder
from deeplab.io.folders import Finder, images_in, list_folder, parent_of, subfolders
from deeplab.io.images import PHOTO_SUFFIXES

# What the names of folders say of their content.
PHOTOS = re.compile(r"image|img|photo|rgb|frame|pic|jpe?g|^data$", re.IGNORECASE)
INSTANCES = re.compile(r"inst|object", re.IGNORECASE)
CLASSES = re.compile(r"class|semantic", re.IGNORECASE)
LABELS = re.compile(
    r"mask|label|ann|seg|panoptic|class|semantic|inst|object|truth|gtfine|(^|_)gt$", re.IGNORECASE
)
_PREVIEWS = re.compile(r"visuali[sz]|preview|overlay", re.IGNORECASE)
_NOT_ANNOTATIONS = re.compile(r"captions|keypoints|^(notes|classes)\.|categories|_info", re.I)
_SPLITS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
ANY = "any"  # As a split: the training data if there is a choice, and else whatever there is.
VOC_LISTS = "ImageSets/Segmentation"  # Pascal VOC and CVAT list the masks of each split there.
RECORDS = re.compile(r"\.tfrecords?$|-\d{5}-of-\d{5}$", re.IGNORECASE)


def find_annotations(path: str, split: str) -> str:
    """In a dataset's folder, the file or the folder of labels or records to read for a `split`.

    A dataset that is not divided serves every split. Its test set never serves training.
    """
    if not is_folder(path):
        return path
    path = path.rstrip("/") or "/"
    if shards_in(path, split):
        return path
    if files := _json_files(path, split):
        if len(files) > 1:
            raise DataError(f"{path} holds several JSON files ({some_of(files, 3)}). Name one.")
        return files[0]
    lists = [f"{path}/{VOC_LISTS}/{name}" for name in list_folder(f"{path}/{VOC_LISTS}")]
    if len(lists) > 1 and len(own := _prefer_split(lists, split)) == 1:
        return own[0]
    children = subfolders(path)
    labels = _prefer_split([name for name in children if _holds_labels(path, name)], split)
    labels = _prefer_classes(labels)
    if len(labels) > 1:
        raise DataError(f"{path} holds several label folders ({some_of(labels)}). Name one.")
    of_split = [name for name in children if _is_of_split(name, split)]
    wrapped = children if len(list_folder(path)) == 1 and _wraps(path, children) else []
    if choices := labels or of_split or _prefer_split(wrapped, split):
        return find_annotations(f"{path}/{choices[0]}", split)
    if split != ANY and (tests := [name for name in children if _is_of_split(name, "test")]):
        raise DataError(f"{path} holds {tests[0]}/, but no {split}/. Name the folders to read.")
    return path


def has_own_split(path: str, split: str) -> bool:
    """Whether a dataset's folder keeps this split apart from its training data."""
    if not is_folder(path):
        return False
    try:
        own, training = (_read_for(path, name) for name in (split, "train"))
    except DataError:  # Nothing in it is of that split.
        return False
    parts = own[0].removeprefix(path).split("/")
    return own != training and any(_is_of_split(part, split) for part in parts)


def shards_in(folder: str, split: str) -> list[str]:
    """DeepLab2's converters put the records of all splits into one folder."""
    names = [name for name in list_folder(folder) if RECORDS.search(name)]
    return [f"{folder}/{name}" for name in (names if split == ANY else _prefer_split(names, split))]


def label_folders(folder: str) -> list[str]:
    return _prefer_classes([name for name in subfolders(folder) if _holds_labels(folder, name)])


def _prefer_classes(labels: list[str]) -> list[str]:
    """Instance masks are found from their class masks, if there are any."""
    return [name for name in labels if not INSTANCES.search(name)] or labels


def _read_for(path: str, split: str) -> list[str]:
    found = find_annotations(path, split)
    return shards_in(found, split) or [found]


def find_folder(
    annotation_file: str, names: Sequence[str], *, what: str, option: str, but_not: str = ""
) -> str:
    """The first usual place that holds any of the first few `names`."""
    folders = [f for f in _usual_folders(annotation_file) if f != but_not and is_folder(f)]
    finder = Finder()
    for find in (finder.exactly, finder.loosely):
        for folder in folders:
            if any(find(folder, name) for name in names[:8]):
                return folder
    raise DataError(
        f"The {what} of {annotation_file}, such as {some_of(names[:1])}, are not in "
        f"{some_of(dict.fromkeys(folders), 4)}. Say where they are with {option}."
    )


def sibling_folders(folder: str, kind: re.Pattern[str]) -> Iterator[str]:
    """Folders at the same place in a sibling tree: images/train for masks/train."""
    top = _top_of_labels(folder)
    parent, own, below = parent_of(top), posixpath.basename(top), folder.removeprefix(top)
    for name in subfolders(parent):
        in_other_split = any(_is_of_split(own, s) != _is_of_split(name, s) for s in _SPLITS)
        fits = name != own and kind.search(name) and not _PREVIEWS.search(name)
        if fits and not in_other_split and is_folder(sibling := f"{parent}/{name}{below}"):
            yield sibling


def folders_around(folder: str) -> list[str]:
    """A folder of labels and those above it, as far as they belong to its dataset."""
    folders, top = [folder], _top_of_labels(folder)
    for _ in range(folder.removeprefix(top).count("/") + 1):
        folders.append(parent_of(folders[-1]))
    if any(_is_of_split(folders[-1], split) for split in _SPLITS):
        folders.append(parent_of(folders[-1]))
    return folders


def _top_of_labels(folder: str) -> str:
    """gtFine for gtFine/train/ulm. Any higher, and the siblings would be other datasets."""
    parts = folder.split("/")
    depths = range(len(parts), max(len(parts) - 3, 0), -1)
    return "/".join(parts[: next((n for n in depths if LABELS.search(parts[n - 1])), len(parts))])


def _json_files(folder: str, split: str) -> list[str]:
    files = [
        f"{home}/{name}"
        for home in (folder, f"{folder}/annotations")
        for name in list_folder(home)
        if name.lower().endswith(".json") and not _NOT_ANNOTATIONS.search(name)
    ]
    files = _prefer_split(files, split)
    for word in ("panoptic", "instances"):
        files = [file for file in files if word in posixpath.basename(file).lower()] or files
    return [file for file in files if is_folder(posixpath.splitext(file)[0])] or files


def _holds_labels(folder: str, name: str) -> bool:
    is_named_so = LABELS.search(name) and not _PREVIEWS.search(name)
    return bool(is_named_so and next(images_in(f"{folder}/{name}"), None))


def _wraps(folder: str, children: Sequence[str]) -> bool:
    """Whether the only child holds just folders or a JSON file, as after unzipping."""
    names = list_folder(f"{folder}/{children[0]}") if children else []
    return bool(children) and not any(name.lower().endswith(PHOTO_SUFFIXES) for name in names)


def _is_of_split(path: str, split: str) -> bool:
    name, words = posixpath.basename(path).lower(), _SPLITS.get(split, _SPLITS["train"])
    return bool(re.search(f"(?<![a-z])({words})(?![a-z])", name))


def _prefer_split(paths: Sequence[str], split: str) -> list[str]:
    if own := [path for path in paths if _is_of_split(path, split)]:
        return own
    rest = [path for path in paths if split != "train" or not _is_of_split(path, "test")]
    if paths and not rest:
        raise DataError(f"{paths[0]} is a test set. To read it all the same, name it itself.")
    return rest


def _usual_folders(annotation_file: str) -> Iterator[str]:
    home, name = posixpath.split(annotation_file)
    home, stem = home or ".", posixpath.splitext(name)[0]
    split = re.sub(r"^.*(panoptic|instances)_|_panoptic$", "", stem)
    in_full = {"train": "training", "val": "validation"}.get(split, split)  # As in ADE20K.
    # Folders named after the split come first: file names may repeat between splits.
    named = (stem, split, f"images/{split}", f"images/{in_full}", f"{split}/images")
    shared = ("images", "input_images", "JPEGImages", "data", "panoptic", "masks", "")
    for children in ((*named, f"panoptic/{split}"), shared):
        for root in (home, parent_of(home)):
            yield from (posixpath.join(root, child).rstrip("/") for child in children)
