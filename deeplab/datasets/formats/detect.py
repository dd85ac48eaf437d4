"""Chooses the reader for an annotation file or a folder of labels."""

import posixpath
import re

from deeplab.datasets.formats import coco_json
from deeplab.datasets.formats.base import Annotations
from deeplab.datasets.formats.coco_instances import CocoInstances, compact
from deeplab.datasets.formats.coco_panoptic import CocoPanoptic
from deeplab.datasets.formats.masks import Masks
from deeplab.datasets.formats.pairs import LABEL_TAG
from deeplab.datasets.formats.street_scenes import Cityscapes
from deeplab.datasets.formats.video import DVPS_NAME, CityscapesDvps, SemKittiDvps, Step
from deeplab.datasets.layout import INSTANCES, VOC_LISTS, label_folders, twins_of
from deeplab.errors import ConfigError, DataError, some_of
from deeplab.io.files import is_folder, read_json, read_text
from deeplab.io.folders import images_in
from deeplab.io.images import open_image


def open_annotations(
    path: str,
    *,
    image_dir: str = "",
    label_dir: str = "",
    mask_kind: str = "",
    labelled: bool = True,
) -> Annotations:
    if is_folder(path):
        found = _open_folder(path, image_dir, mask_kind)
    elif f"/{VOC_LISTS}/" in f"/{path}":
        found = _open_list(path, image_dir, mask_kind)
    else:
        found = _open_json(path, image_dir, label_dir, labelled)
    if label_dir and not isinstance(found, CocoPanoptic):
        raise ConfigError(f"label_dir has no effect on {found.title}. Remove it.")
    if mask_kind and not isinstance(found, Masks):
        raise ConfigError(f"--masks and mask_kind have no effect on {found.title}. Remove it.")
    return found


def _open_json(path: str, image_dir: str, label_dir: str, labelled: bool) -> Annotations:
    content = read_json(path, object_hook=compact)
    with coco_json.parsing(path, "a COCO file"):
        if not isinstance(content, dict):
            raise DataError('it is a list, with no "images". Export in the COCO format.')
        first = (content.get("annotations") or [{}])[0]
        is_panoptic = isinstance(first, dict) and "segments_info" in first
    if not is_panoptic:
        return CocoInstances(path, content, image_dir, labelled=labelled)
    file = CocoPanoptic(path, content, label_dir)
    file.find_photos(image_dir, labelled=labelled)
    return file


def _open_list(path: str, image_dir: str, mask_kind: str) -> Annotations:
    root = path.rpartition(VOC_LISTS)[0].rstrip("/") or "."
    if len(folders := label_folders(root)) != 1:
        raise DataError(f"{path} lists masks, but {root} has no SegmentationClass/ to hold them.")
    folder = f"{root}/{folders[0]}"
    masks = {posixpath.splitext(name)[0]: name for name in images_in(folder)}
    wanted = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if not (names := [masks[name] for name in wanted if name in masks]):
        raise DataError(f"{path} lists none of the masks in {folder}. Export it again.")
    found = Masks(folder, names, image_dir, [], mask_kind, whole=False)
    if missing := [name for name in wanted if name not in masks]:
        found.notes.append(f"{some_of(missing, 3)} in {path} has no mask, and is left out.")
    found.origin = path
    return found


def _open_folder(path: str, image_dir: str, mask_kind: str) -> Annotations:
    names = list(images_in(path))
    if not names:
        raise DataError(f"{path} holds no COCO .json file, no masks and no TFRecords.")

    def ending(pattern: str) -> list[str]:
        return [name for name in names if re.search(rf"_({pattern})\.png$", name, re.IGNORECASE)]

    if labels := ending("gt(Fine|Coarse)_instanceIds"):
        return Cityscapes(path, labels, image_dir, ending("leftImg8bit"))
    if ending("gt(Fine|Coarse)_labelIds") and not mask_kind:
        if twin := next(twins_of(path, INSTANCES), None):
            return _open_folder(twin, image_dir, mask_kind)
        raise DataError(f"{path} has no *_instanceIds.png. Unpack the whole of gtFine.")
    depths = ending(r"depth(_[\d.]+)?")  # SemKITTI's names end in the focal length.
    labels = ending("gtFine_(instanceTrainIds|class)" + ("|segmentation" if depths else ""))
    if labels and DVPS_NAME.match(posixpath.basename(labels[0])):
        in_one_channel = (
            "_class." not in labels[0] and open_image(f"{path}/{labels[0]}").mode != "RGB"
        )
        layout = CityscapesDvps if in_one_channel else SemKittiDvps
        return layout(path, labels, image_dir, ending("leftImg8bit|capture"), depths)
    if "panoptic_maps" in path.split("/")[-3:] and not mask_kind:
        return Step(path, names, image_dir)
    tagged = [name for name in names if LABEL_TAG.search(name)]
    beside = [name for name in names if not LABEL_TAG.search(name)]
    if tagged and len(beside) >= len(tagged) / 2:  # a.jpg and a_mask.png in one folder.
        return Masks(path, tagged, image_dir, beside, mask_kind)
    return Masks(path, names, image_dir, [], mask_kind)
