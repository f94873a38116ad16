"""Overlays a map on its photo, which is dimmed but stays visible everywhere.

In this module, a frame is the part of the original image that is drawn, given as xyxy.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detexplain.core.boxes import area, clipped, grown
from detexplain.core.frame import Size, bounds_of, fit, size_of
from detexplain.viz.scene import Box, Scene

# Both colour ramps grow lighter toward their peaks, and the dimmed photo is never that light.
_SUPPORT = (160, 24, 48), (240, 72, 24), (255, 168, 24), (255, 248, 112)
_SUPPRESSION = (32, 64, 192), (40, 144, 255), (152, 232, 255)
OUTLINE = (255, 255, 255)  # of the parts that were tested
_UNPROVEN_LEVEL = 0.3  # the peak of a map whose strongest parts did not matter when hidden
_LEAST_OUTLINED = 0.45  # the level that half of the outlined parts reach at least
CUE = "#ff4dff"
SUPPRESSING_LEVEL = 0.22  # a region that was only confirmed has no measured strength
_SURROUNDINGS = 0.22  # the share of the box's sides that is shown around it
_MATTERS = 0.4  # context is included in the frame if the map there reaches this share of its peak


def frame_around(boxes: list[Box], image_size: Size) -> np.ndarray:
    """Return a frame that holds the boxes, and is as near to a square as the image allows."""
    corners, size = clipped(boxes, image_size), np.array(image_size, float)
    low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
    sides = np.minimum(max((high - low).max(), 24), size)
    start = np.clip((low + high - sides) / 2, 0, size - sides)
    return np.concatenate([start, start + sides])


def near_box(scene: Scene) -> list[float]:
    """Return the target's box, grown to include its near surroundings."""
    return grown(scene.target.xyxy, _SURROUNDINGS).tolist()


def map_frame(scene: Scene) -> np.ndarray:
    """Return a frame around the box, widened to include cues and strong parts of the map."""
    strength = np.abs(scene.heat) if scene.signed else scene.heat - scene.heat.min()
    boxes: list[Box] = [near_box(scene), *(grown(cue.xyxy, 0.1).tolist() for cue in scene.cues)]
    if strength.any():
        boxes.append(bounds_of(strength >= _MATTERS * strength.max(), scene.image_size).tolist())
    return frame_around(boxes, scene.image_size)


def crop(values: np.ndarray, covers: Box, frame: np.ndarray, longest: int) -> np.ndarray:
    """Return the part of an array that lies in `frame`, resized to a longer side of `longest`.

    `covers` is the box of the original image that the whole array spans.
    """
    sides = frame[2:] - frame[:2]
    size = fit((sides[0], sides[1]), (longest, longest))
    per_pixel = np.divide(size_of(values), np.subtract(covers[2:], covers[:2]))
    step = sides / size * per_pixel
    start = (frame[:2] - covers[:2]) * per_pixel + step / 2 - 0.5
    matrix = np.array([[step[0], 0, start[0]], [0, step[1], start[1]]])
    if step.min() > 1.5 and values.dtype == np.uint8:  # without this blur, shrinking would alias
        values = cv2.GaussianBlur(values, (0, 0), 0.4 * step.min())
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def layer(scene: Scene, values: np.ndarray, frame: np.ndarray, longest: int) -> np.ndarray:
    """Crop a map or mask that spans the whole image to `frame`, as float32."""
    return crop(values.astype(np.float32), (0, 0, *scene.image_size), frame, longest)


def photo(scene: Scene, frame: np.ndarray, longest: int) -> np.ndarray:
    """Crop the photo to `frame`, from the sharper close-up if that contains the frame."""
    if scene.closeup:
        pixels, covers = scene.closeup
        if (frame[:2] >= covers[:2]).all() and (frame[2:] <= covers[2:]).all():
            return crop(pixels, covers, frame, longest)
    return crop(scene.photo, (0, 0, *scene.image_size), frame, longest)


def drawn_levels(scene: Scene, frame: np.ndarray, longest: int) -> np.ndarray:
    """Return the map within `frame` as it is drawn: smoothed, and scaled to lie in -1 to 1."""
    values = scene.heat if scene.signed else scene.heat - scene.heat.min()
    heat = layer(scene, values, frame, longest)
    # The blur is tied to the box's size, so it is the same in any frame. It is wide enough that a
    # sliver of a cell doesn't set the colour scale.
    sigma = (
        0.012 * np.sqrt(area(np.array(near_box(scene)))) * longest / (frame[2:] - frame[:2]).max()
    )
    heat = cv2.GaussianBlur(heat, (0, 0), float(np.clip(sigma, 0.5, longest / 100)))
    peak = np.abs(heat).max()
    if scene.outlined is not None and not scene.signed:
        # A small, dense spot elsewhere must not leave parts that were shown to matter uncoloured.
        inside = layer(scene, scene.outlined, frame, longest) > 0.5
        if inside.any() and (typical := np.median(heat[inside])) > 0:
            peak = min(peak, typical / _LEAST_OUTLINED)
    return np.asarray(np.clip(heat / (peak or 1), -1, 1))


def _ramp(colours: Sequence[tuple[int, int, int]], strength: np.ndarray) -> np.ndarray:
    """Map strengths in 0-1 to RGB in 0-1, by interpolating between evenly spaced colours."""
    stops = np.linspace(0, 1, len(colours))
    return np.stack([np.interp(strength, stops, row) for row in np.transpose(colours) / 255], -1)


def coloured(ground: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Colour a grey image in 0-1: warm where `levels` are positive, and blue where negative."""
    strength = np.abs(levels)
    colours = np.where(
        levels[..., None] < 0, _ramp(_SUPPRESSION, strength), _ramp(_SUPPORT, strength)
    )
    # The colour is shaded by the photo, so that even the hottest part can be recognised.
    cover = 0.8 * np.clip(3 * strength - 0.2, 0, 1)[..., None]
    grey = ground[..., None]
    mixed = (1 - cover) * (0.05 + 0.72 * grey) + cover * colours * (0.62 + 0.53 * grey)
    return (255 * np.minimum(mixed, 1)).astype(np.uint8)


def tinted(scene: Scene, frame: np.ndarray, longest: int) -> np.ndarray:
    """Return the photo tinted warm where it supports the box, and blue where it suppresses it.

    Parts that were shown to matter are outlined. If none does, the map is drawn faintly.
    """
    grey = cv2.cvtColor(photo(scene, frame, longest), cv2.COLOR_RGB2GRAY)
    low, high = np.percentile(grey[::4, ::4], [1, 99])
    # The stretch and the gamma keep a dark object visible.
    ground = np.interp(grey, (low, max(high, low + 32)), (0, 1)) ** 0.7
    levels = drawn_levels(scene, frame, longest)
    if scene.parts:  # most of an object adds a little, which would tint all of it
        levels *= np.abs(levels) ** 0.5
    if scene.parts and not (scene.parts.matter or scene.cues):
        levels *= _UNPROVEN_LEVEL
    if scene.suppressing is not None:
        against = layer(scene, scene.suppressing, frame, longest) > 0.5
        levels = np.where(against, -SUPPRESSING_LEVEL, levels)
    pixels = coloured(ground, levels)
    if scene.outlined is not None:
        inside = cv2.GaussianBlur(
            layer(scene, scene.outlined, frame, longest), (0, 0), longest / 200
        )
        contours = cv2.findContours(
            (inside > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
        )[0]
        cv2.drawContours(pixels, contours, -1, (0, 0, 0), 4, cv2.LINE_AA)
        cv2.drawContours(pixels, contours, -1, OUTLINE, 2, cv2.LINE_AA)
    return pixels


def veiled(
    scene: Scene, mask: np.ndarray, *, shown: bool, frame: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the photo with a region greyed out, or with all else greyed out if `shown`.

    The second result is the photo's frame, which holds both the region and the box. A `frame`
    that is given is used if it does so.
    """
    bounds = bounds_of(mask, scene.image_size).tolist()
    if (
        frame is None
        or (frame[:2] > np.add(bounds[:2], 1)).any()
        or (frame[2:] + 1 < bounds[2:]).any()
    ):
        frame = frame_around([near_box(scene), bounds], scene.image_size)
    veil = layer(scene, mask != shown, frame, 360)[..., None]
    return (photo(scene, frame, 360) * (1 - veil) + 128 * veil).astype(np.uint8), frame
