"""From a mask to polygons that an annotation tool can edit."""

from typing import cast

import numpy as np
import scipy

# How far an outline may stray, as a share of its shape's area over its length. That costs about 2%
# of IoU whatever the size, so large shapes get few corners and small ones stay exact.
_TOLERANCE = 0.06
# Just inside the edges of the pixels, so that tools which round down and fill the outline itself,
# as Ultralytics does, cover no more than those which go by the pixels' centres.
_LEVEL = 0.52


def trace_outlines(mask: np.ndarray) -> list[np.ndarray]:
    """One [N, 2] polygon of (x, y) for each piece. Pixel (0, 0) runs from 0 to 1.

    No format of polygons has holes, so each is cut in from the outline by a slit of no width.
    """
    import contourpy  # Both are slow to import, and only polygons need them.
    import cv2

    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    pieces, offsets = cast("tuple[list[np.ndarray], ...]", contours.filled(_LEVEL, 2))
    length = sum(np.hypot(*np.diff(points, axis=0).T).clip(max=1).sum() for points in pieces)
    tolerance = _TOLERANCE * mask.sum() / max(length, 1)

    def simplified(ring: np.ndarray) -> np.ndarray:
        fewer = cv2.approxPolyDP(ring[:-1].astype("f4"), tolerance, closed=True)[:, 0]
        return (fewer if len(fewer) > 2 else ring[:-1]).astype(float) - 0.5

    return [
        joined([simplified(ring) for ring in np.split(points, starts[1:-1])])
        for points, starts in zip(pieces, offsets, strict=True)
    ]


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """One polygon, which goes out to each other ring from the first one's nearest corner."""
    first, *others = rings
    if not others:
        return first
    corners = [[corner[None]] for corner in first]
    tree = scipy.spatial.KDTree(first)
    for ring in others:
        distances, nearest = tree.query(ring)
        ring_start = distances.argmin()
        detour, home = np.roll(ring, -ring_start, axis=0), nearest[ring_start]
        corners[home] += [detour, detour[:1], first[home][None]]
    return np.vstack([points for corner in corners for points in corner])
