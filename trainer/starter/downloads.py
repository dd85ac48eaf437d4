"""Public datasets and published checkpoints, by name."""

import posixpath
import shlex
from pathlib import Path

from deeplab.errors import ConfigError, DataError, error_context, suggest
from deeplab.io import archives, cache
from deeplab.weights.sources import open_weights, published_names

# The bucket behind images.cocodataset.org, whose own name has no valid certificate.
_COCO_URL = "https://s3.amazonaws.com/images.cocodataset.org"
_COCO_PARTS = {
    "annotations": "annotations/panoptic_annotations_trainval2017.zip",
    "val2017": "zips/val2017.zip",
    "train2017": "zips/train2017.zip",
}
_MOST_FILES = 500_000

# name: (what to fetch, and from where; the folders that DIR must then hold)
_BEHIND_A_LOGIN = {
    "cityscapes": (
        "leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip from "
        "https://www.cityscapes-dataset.com/downloads/",
        "leftImg8bit/ and gtFine/",
    ),
    "ade20k": (
        "ADEChallengeData2016 and its panoptic annotations from http://sceneparsing.csail.mit.edu/",
        "images/, ade20k_panoptic_{train,val}.json and ade20k_panoptic_{train,val}/",
    ),
    "kitti_step": (
        "the tracking photos and the STEP labels from https://www.cvlibs.net/datasets/kitti/",
        "images/{train,val}/SEQUENCE/ and panoptic_maps/{train,val}/SEQUENCE/",
    ),
}


def download(name: str, mirror: str | None) -> None:
    dataset = name.lower().removesuffix("_panoptic")
    if mirror and dataset != "coco":
        raise ConfigError(f"--mirror has no effect on {name}. Remove it.")
    if name in published_names():
        print(f"{name} is at {open_weights(name).path}")
    elif dataset == "coco":
        folder = _fetch_coco((mirror or _COCO_URL).rstrip("/"))
        print(f"COCO panoptic is in {folder}. Start with:\n  {_init_command(str(folder))}")
    elif dataset in _BEHIND_A_LOGIN:
        what, content = _BEHIND_A_LOGIN[dataset]
        raise DataError(
            f"{name} is handed out only under its own terms. Get {what}, and unpack them so that "
            f"a folder DIR holds {content}. Then run:\n  {_init_command('DIR')}"
        )
    else:
        datasets = ["coco", *_BEHIND_A_LOGIN]
        choices = f"Name one of {', '.join(datasets)}, or a published checkpoint."
        raise DataError(
            f"{name!r} is unknown. {suggest(name, datasets + published_names(), choices)}"
        )


def _init_command(folder: str) -> str:
    return shlex.join(
        ["deeplab", "init", "--train", folder, "--val", folder, "--output=my.textproto"]
    )


def _fetch_coco(site: str) -> Path:
    """Each archive is cached by itself, so a failure costs only the one under way."""
    parts = {name: _fetch_part(f"{site}/{path}", name) for name, path in _COCO_PARTS.items()}

    def link(folder: Path) -> None:
        for name, part in parts.items():
            (folder / name).symlink_to(Path("..", part.name, name), target_is_directory=True)

    return cache.cached("coco", site, link)


def _fetch_part(url: str, top_folder: str) -> Path:
    def unpack(archive: Path) -> None:
        archives.unpack(archive, archive.parent, _MOST_FILES)
        archive.unlink()

    def fill(folder: Path) -> None:
        cache.download(url, archive := folder / posixpath.basename(url))
        unpack(archive)
        if not (folder / top_folder).is_dir():
            raise DataError(f"it holds no {top_folder}/, so it is not COCO's archive.")
        for inner in sorted((folder / top_folder).glob("[!.]*.zip")):  # The PNGs of each split.
            unpack(inner)

    with error_context(url):
        return cache.cached(f"coco-{top_folder}", url, fill)
