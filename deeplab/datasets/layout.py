"""Where exporters and public datasets put their annotations and photos."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from deeplab.errors import DataError, some_of
from deeplab.io.archives import unpacked
from deeplab.io.files import is_folder, read_bytes
from deeplab.io.folders import Finder, files_in, list_folder, parent_of, subfolders
from deeplab.io.images import PHOTO_SUFFIXES

# What the names of folders say of their content.
PHOTOS = re.compile(r"image|img|photo|rgb|frame|pic|jpe?g|^data$", re.IGNORECASE)
INSTANCES = re.compile(r"inst|object", re.IGNORECASE)
CLASSES = re.compile(r"class|semantic", re.IGNORECASE)
LABELS = re.compile(
    r"mask|label|ann|seg|panoptic|class|semantic|inst|object|truth|gtfine|manual|(^|_)gt$",
    re.IGNORECASE,
)
PREVIEWS = re.compile(r"visuali[sz]|preview|overlay", re.IGNORECASE)
_NOT_ANNOTATIONS = re.compile(
    r"captions|keypoints|^(notes|classes|meta|key_id_map)\.|obj_class|categories|_info", re.I
)
_JSON_KINDS = {  # By what the first few kilobytes hold.
    "labelme": re.compile(rb'"shapes"\s*:|"image(Path|Data)"\s*:'),
    "supervisely": re.compile(rb'(?s)^(?=.*"size"\s*:\s*\{)(?=.*"objects"\s*:)|"classTitle"'),
    "dataset": re.compile(
        rb'"(images?|annotations|categories|info|licenses|regions|data|_via_\w+)"'
    ),
}
_HEAD, _FILES_TO_PEEK_AT = 8192, 16
_SPLITS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
ANY = "any"  # As a split: the training data if there is a choice, and else whatever there is.
VOC_LISTS = "ImageSets/Segmentation"  # Pascal VOC and CVAT list the masks of each split there.
RECORDS = re.compile(r"\.tfrecords?$|-\d{5}-of-\d{5}$", re.IGNORECASE)


def find_annotations(path: str, split: str) -> str:
    """In a dataset's folder, the file or the folder of labels or records to read for a `split`.

    A dataset that is not divided serves every split. Its test set never serves training.
    """
    if not is_folder(path := unpacked(path)):
        return path
    path = path.rstrip("/") or "/"
    if shards_in(path, split):
        return path
    if yaml := yolo_yaml_in(path):
        return yaml
    if files := _annotation_files(path, split):
        if len(files) > 1:
            names = some_of((file.removeprefix(f"{path}/") for file in files), 4)
            raise DataError(f"{path} holds several annotation files ({names}). Name one.")
        return files[0]
    lists = [f"{path}/{VOC_LISTS}/{name}" for name in list_folder(f"{path}/{VOC_LISTS}")]
    if len(lists) > 1 and len(own := prefer_split(lists, split)) == 1:
        return own[0]
    children = subfolders(path)
    labels = prefer_split([name for name in children if _holds_labels(path, name)], split)
    labels = ["ann"] if "ann" in labels and "img" in children else _prefer_classes(labels)
    if len(labels) > 1:
        raise DataError(f"{path} holds several label folders ({some_of(labels)}). Name one.")
    of_split = [name for name in children if is_of_split(name, split)]
    wrapped = children if len(list_folder(path)) == 1 and _wraps(path, children, split) else []
    if choices := labels or of_split or prefer_split(wrapped, split):
        return find_annotations(f"{path}/{choices[0]}", split)
    if split != ANY and (tests := [name for name in children if is_of_split(name, "test")]):
        raise DataError(f"{path} holds {tests[0]}/, but no {split}/. Name the folders to read.")
    return path


def has_own_split(path: str, split: str) -> bool:
    """Whether a dataset's folder keeps this split apart from its training data."""
    if not is_folder(path := unpacked(path)):
        return False
    try:
        own, training = (_read_for(path, name) for name in (split, "train"))
    except DataError:  # Nothing in it is of that split.
        return False
    parts = own[0].removeprefix(path).split("/")
    return own != training and any(is_of_split(part, split) for part in parts)


def yolo_yaml_in(folder: str) -> str | None:
    paths = (f"{folder}/{n}" for n in list_folder(folder) if n.lower().endswith((".yaml", ".yml")))
    keys = (rb"(?m)^\W*names\W*:", rb"(?mi)^\W*train\W*:")
    found = [path for path in paths if all(re.search(key, _head(path, 2**18)) for key in keys)]
    if len(found) > 1 and f"{folder}/data.yaml" not in found:
        raise DataError(f"{folder} holds several YOLO files ({some_of(found, 3)}). Name one.")
    return min(found, key=lambda path: not path.endswith("/data.yaml"), default=None)


def is_yolo_label(path: str) -> bool:
    return bool(re.match(rb"\W*\d+(\.0*)?([ \t,;]+-?[\d.][\d.,e-]*){4}", _head(path, 256)))


def json_kind(path: str) -> str:
    """A key of `_JSON_KINDS`, or nothing."""
    head = _head(path)
    return next((kind for kind, marks in _JSON_KINDS.items() if marks.search(head)), "")


def is_for_one_photo(path: str) -> bool:
    """Whether a file is the label of one photo, and so is read along with others of its folder."""
    name = path.lower()
    if name.endswith(".json"):
        return json_kind(path) in ("labelme", "supervisely")
    return name.endswith(PHOTO_SUFFIXES) or (name.endswith(".txt") and VOC_LISTS not in path)


def shards_in(folder: str, split: str) -> list[str]:
    """DeepLab2's converters put the records of all splits into one folder."""
    names = [name for name in list_folder(folder) if RECORDS.search(name)]
    return [f"{folder}/{name}" for name in (names if split == ANY else prefer_split(names, split))]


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
    folders = [f for f in usual_folders(annotation_file) if f != but_not and is_folder(f)]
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
        in_other_split = any(is_of_split(own, s) != is_of_split(name, s) for s in _SPLITS)
        is_named_so = kind.search(name) or (kind is PHOTOS and own.startswith(name))  # train_labels
        fits = name != own and is_named_so and not PREVIEWS.search(name)
        if fits and not in_other_split and is_folder(sibling := f"{parent}/{name}{below}"):
            yield sibling


def folders_around(folder: str) -> list[str]:
    """A folder of labels and those above it, as far as they belong to its dataset."""
    folders, top = [folder], _top_of_labels(folder)
    for _ in range(folder.removeprefix(top).count("/") + 1):
        folders.append(parent_of(folders[-1]))
    if any(is_of_split(folders[-1], split) for split in _SPLITS):
        folders.append(parent_of(folders[-1]))
    return folders


def _top_of_labels(folder: str) -> str:
    """gtFine for gtFine/train/ulm. Any higher, and the siblings would be other datasets."""
    parts = folder.split("/")
    depths = range(len(parts), max(len(parts) - 3, 0), -1)
    return "/".join(parts[: next((n for n in depths if LABELS.search(parts[n - 1])), len(parts))])


def _head(path: str, length: int = _HEAD) -> bytes:
    """Without zero bytes, so that UTF-16 shows its letters too, and with any line end as \\n."""
    return read_bytes(path, 0, length).replace(b"\0", b"").replace(b"\r", b"\n")


def _annotation_files(folder: str, split: str) -> list[str]:
    """The JSON files, or else the XML files, that each describe many photos."""
    names = [n for n in list_folder(folder) if not _NOT_ANNOTATIONS.search(n)]
    homes = [n for n in names if n.lower() in ("annotations", "labels")]
    inner = [
        f"{h}/{n}"
        for h in homes
        for n in list_folder(f"{folder}/{h}")
        if not _NOT_ANNOTATIONS.search(n)
    ]
    files, xml = (
        [f"{folder}/{name}" for name in (*names, *inner) if name.lower().endswith(suffix)]
        for suffix in (".json", ".xml")
    )
    kinds = {file: json_kind(file) for file in files[:_FILES_TO_PEEK_AT]}
    if {"labelme", "supervisely"} & set(kinds.values()):
        return []
    has_dataset = "dataset" in kinds.values()
    if has_dataset or label_folders(folder):  # Others are some script's by-products.
        files = [file for file in files if kinds.get(file, has_dataset)]
    files = files or [file for file in xml[:_FILES_TO_PEEK_AT] if b"<annotations" in _head(file)]
    files = prefer_split(files, split)
    for word in ("panoptic", "instances"):
        files = [file for file in files if word in posixpath.basename(file).lower()] or files
    return [file for file in files if is_folder(posixpath.splitext(file)[0])] or files


def _holds_labels(folder: str, name: str) -> bool:
    if not LABELS.search(name) or PREVIEWS.search(name):
        return False
    paths = (f"{folder}/{name}/{file}" for file in files_in(f"{folder}/{name}"))
    first = list(itertools.islice(paths, 4 * _FILES_TO_PEEK_AT))
    return any(
        is_yolo_label(p) if p.lower().endswith(".txt") else is_for_one_photo(p) for p in first
    )


def _wraps(folder: str, children: Sequence[str], split: str) -> bool:
    """Whether the only child holds just folders, or an annotation file, as after unzipping."""
    names = list_folder(f"{folder}/{children[0]}") if children else []
    has_photos = any(name.lower().endswith(PHOTO_SUFFIXES) for name in names)
    return bool(
        children and (not has_photos or _annotation_files(f"{folder}/{children[0]}", split))
    )


def is_of_split(path: str, split: str) -> bool:
    name, words = posixpath.basename(path).lower(), _SPLITS.get(split, _SPLITS["train"])
    return bool(re.search(f"(?<![a-z])({words})(annot|label|mask|image|(?![a-z]))", name))


def prefer_split(paths: Sequence[str], split: str) -> list[str]:
    if own := [path for path in paths if is_of_split(path, split)]:
        return own
    rest = [path for path in paths if split != "train" or not is_of_split(path, "test")]
    if paths and not rest:
        raise DataError(f"{paths[0]} is a test set. To read it all the same, name it itself.")
    return rest


def usual_folders(annotation_file: str) -> Iterator[str]:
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
