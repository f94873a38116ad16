"""A map on its photo, framed on the box. The photo is tinted, so it stays visible throughout."""

import cv2
import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from detexplain.core.boxes import clipped, grown
from detexplain.core.frame import Size, fit, size_of
from detexplain.viz.scene import Box, Scene

SUPPORT = LinearSegmentedColormap.from_list("support", ["#ffffff", "#ffe066", "#ffa040", "#ff6050"])
SUPPRESSION = LinearSegmentedColormap.from_list("suppression", ["#ffffff", "#5fb0f5"])
_SURROUNDINGS = 0.35  # of the box's sides, shown on each side
_MATTERS = 0.4  # of the map's peak, from which context is brought into the frame


def bounds_of(mask: np.ndarray, image_size: Size) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.tile(np.divide(image_size, size_of(mask)), 2) * [x, y, x + width, y + height]


def frame_around(boxes: list[Box], image_size: Size) -> np.ndarray:
    """A window that holds the boxes, as near to a square as the image allows."""
    corners, size = clipped(boxes, image_size), np.array(image_size, float)
    low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
    sides = np.minimum(max((high - low).max(), 24), size)
    start = np.clip((low + high - sides) / 2, 0, size - sides)
    return np.concatenate([start, start + sides])


def near_box(scene: Scene) -> list[float]:
    return grown(scene.target.xyxy, _SURROUNDINGS).tolist()


def map_frame(scene: Scene) -> np.ndarray:
    """The box with its surroundings, and wider where the map is strong further out."""
    strength = np.abs(scene.heat) if scene.signed else scene.heat - scene.heat.min()
    boxes = [near_box(scene)]
    if strength.any():
        boxes.append(bounds_of(strength >= _MATTERS * strength.max(), scene.image_size).tolist())
    return frame_around(list(boxes), scene.image_size)


def crop(values: np.ndarray, covers: Box, frame: np.ndarray, longest: int) -> np.ndarray:
    """The part of an array that lies in `frame`, where the whole array `covers` a box."""
    sides = frame[2:] - frame[:2]
    size = fit((sides[0], sides[1]), (longest, longest))
    per_pixel = np.divide(size_of(values), np.subtract(covers[2:], covers[:2]))
    step = sides / size * per_pixel
    start = (frame[:2] - covers[:2]) * per_pixel + step / 2 - 0.5
    matrix = np.array([[step[0], 0, start[0]], [0, step[1], start[1]]])
    if step.min() > 1.5 and values.dtype == np.uint8:  # or shrinking would alias
        values = cv2.GaussianBlur(values, (0, 0), 0.4 * step.min())
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def layer(scene: Scene, values: np.ndarray, frame: np.ndarray, longest: int) -> np.ndarray:
    return crop(values.astype(np.float32), (0, 0, *scene.image_size), frame, longest)


def photo(scene: Scene, frame: np.ndarray, longest: int) -> np.ndarray:
    if scene.closeup:
        pixels, covers = scene.closeup
        if (frame[:2] >= covers[:2]).all() and (frame[2:] <= covers[2:]).all():
            return crop(pixels, covers, frame, longest)
    return crop(scene.photo, (0, 0, *scene.image_size), frame, longest)


def tinted(scene: Scene, frame: np.ndarray, longest: int) -> np.ndarray:
    """Warm where the map supports the box, and blue where something suppresses it."""
    grey = cv2.cvtColor(photo(scene, frame, longest), cv2.COLOR_RGB2GRAY)
    low, high = np.percentile(grey, [1, 99])
    # Stretched and lightened, so that colour shows on a dark object too.
    ground = 0.22 + 0.78 * np.interp(grey, (low, max(high, low + 32)), (0, 1)) ** 0.7
    heat = cv2.GaussianBlur(layer(scene, scene.heat, frame, longest), (0, 0), longest / 160)
    floor = 0 if scene.signed else scene.heat.min()
    levels = (heat - floor) / (np.abs(heat - floor).max() or 1)
    against = np.maximum(-levels, 0)
    if scene.suppressing is not None and not scene.signed:
        against = 0.7 * layer(scene, scene.suppressing, frame, longest)
    colours = (
        SUPPORT(np.maximum(levels, 0) * (1 - against))[..., :3] * SUPPRESSION(against)[..., :3]
    )
    return (255 * ground[..., None] * colours).astype(np.uint8)


def veiled(scene: Scene, mask: np.ndarray, *, shown: bool) -> tuple[np.ndarray, np.ndarray]:
    """The photo with a region alone shown, or hidden, and the frame that holds it and the box."""
    bounds = bounds_of(mask, scene.image_size).tolist()
    frame = frame_around([near_box(scene), bounds], scene.image_size)
    veil = 0.85 * layer(scene, mask != shown, frame, 360)[..., None]
    return (photo(scene, frame, 360) * (1 - veil) + 128 * veil).astype(np.uint8), frame
