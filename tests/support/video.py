"""Video datasets on disk, and label maps in the forms that trackers take."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from deeplab.postprocess.tracks import Things, Tracks, stitch
from deeplab.types import LabelMaps

SIZE = (24, 40)


def as_maps(label):
    return LabelMaps(None, *(tf.constant(part) for part in np.divmod(label, 1000)))


def stitch_labels(guessed, own):
    """Our stitching on label maps, with new tracks numbered as DeepLab2 does: 500 higher."""
    old, new = Things(as_maps(guessed)), Things(as_maps(own))
    numbers = tf.gather_nd(guessed % 1000, old.first_pixels())
    tracks = Tracks(None, old.classes, numbers, None, None, tf.constant(1000))
    stitched = new.paint(stitch(new, old.paint(tf.range(old.count) + 1) - 1, tracks)[0]).numpy()
    return np.where(stitched >= 1000, own + 500, own - own % 1000 + stitched)


def frame_of(time, *, thing, stuff):
    """The photo, classes, tracks and depth of a frame in which track 300 moves to the right."""
    classes, tracks = np.full(SIZE, stuff), np.zeros(SIZE, int)
    classes[0] = 255
    for track, left in ((300, 2 + time), (7, 28)):
        classes[8:16, left : left + 8], tracks[8:16, left : left + 8] = thing, track
    photo = np.dstack([classes * 9, tracks, np.full(SIZE, time)]).astype(np.uint8)
    return photo, classes, tracks, np.where(tracks, 5 * 256, (20 + time) * 256)


def write_video_set(root, layout, lengths=(3, 1)):
    """Sequence n has `lengths[n]` frames. Returns the thing's class."""
    thing, stuff = {"semkitti": (0, 8), "semkitti_rgb": (0, 8), "mot": (4, 1)}.get(layout, (13, 0))
    for sequence, length in enumerate(lengths):
        for time in range(length):
            photo, classes, tracks, depth = frame_of(time, thing=thing, stuff=stuff)
            rgb = np.uint8(np.dstack([classes, tracks // 256, tracks % 256]))
            step, dvps = f"train/{sequence:04d}/{time:06d}", f"train/{sequence:06d}_{time:06d}"
            files = {
                "kitti": {f"images/{step}.png": photo, f"panoptic_maps/{step}.png": rgb},
                "mot": {f"images/{step}.jpg": photo, f"panoptic_maps/{step}.png": rgb},
                "cityscapes": {
                    f"{dvps}_ulm_000001_000{time}14_leftImg8bit.png": photo,
                    f"{dvps}_ulm_000001_000{time}14_depth.png": np.uint16(depth),
                    f"{dvps}_ulm_000001_000{time}14_gtFine_instanceTrainIds.png": np.uint16(
                        np.minimum(classes, 32) * 1000 + tracks
                    ),
                },
                "semkitti": {
                    f"{dvps}_leftImg8bit.png": photo,
                    f"{dvps}_depth_718.8560180664062.png": np.uint16(depth),
                    f"{dvps}_gtFine_class.png": np.uint8(classes),
                    f"{dvps}_gtFine_instance.png": np.uint16(tracks),
                },
                "semkitti_rgb": {
                    f"{dvps}_leftImg8bit.png": photo,
                    f"{dvps}_depth.png": np.uint16(depth),
                    f"{dvps}_gtFine_instanceTrainIds.png": rgb,
                },
            }[layout]
            for name, pixels in files.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(Path(root, name))
    return thing
