"""The pictures that a run keeps of an image, so that its report needs no image file."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from detexplain.core.boxes import grown
from detexplain.core.frame import Size, shrink, size_of
from detexplain.explanation.explanation import Explanation
from detexplain.io.packing import pack_photo, unpack_photo
from detexplain.viz.overlay import crop, frame_around
from detexplain.viz.scene import Box

CROP_SIDE = 176
_PHOTO_SIDE = 640
_MARGIN = 0.25  # the margin around a box in its crop, as a share of the box's sides
_MOST_CLOSEUPS = 300  # per image; any further crops come from the downscaled photo
_PHOTO, _CLOSEUP = "photo", "closeup "


def crop_frame(boxes: Iterable[Box], image_size: Size) -> np.ndarray:
    """Return the region of the image that a crop of these boxes shows, with a margin."""
    return frame_around([grown(box, _MARGIN).tolist() for box in boxes], image_size)


def keep_pictures(pixels: np.ndarray, frames: list[np.ndarray]) -> dict[str, bytes]:
    """Return JPEGs of a downscaled photo, and of each frame that is too coarse in that photo."""
    size = size_of(pixels)
    kept = {_PHOTO: pack_photo(shrink(pixels, _PHOTO_SIDE), quality=75)}
    scale = _PHOTO_SIDE / max(size)
    for frame in frames[:_MOST_CLOSEUPS] if scale < 1 else ():
        x0, y0, x1, y1 = np.append(np.floor(frame[:2]), np.ceil(frame[2:])).astype(int).tolist()
        if scale * max(x1 - x0, y1 - y0) < CROP_SIDE:
            closeup = shrink(pixels[y0:y1, x0:x1], CROP_SIDE)
            kept[f"{_CLOSEUP}{x0} {y0} {x1} {y1}"] = pack_photo(closeup, quality=80)
    return kept


def only_photos(pictures: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return only the photo and the close-ups among a record's pictures."""
    return {
        name: picture
        for name, picture in pictures.items()
        if name == _PHOTO or name.startswith(_CLOSEUP)
    }


class Photo:
    """An image, at whatever resolution the run kept. If none was kept, it is plain grey."""

    def __init__(
        self, size: Size, pictures: Mapping[str, bytes], pixels: np.ndarray | None = None
    ) -> None:
        self.size = size
        self._pictures = pictures
        self._pixels = pixels
        self.is_blank = pixels is None and _PHOTO not in pictures

    @classmethod
    def of(cls, maps: Iterable[Explanation]) -> "Photo":
        """Build a photo from the preview and close-ups in one image's explanations."""
        maps = list(maps)
        closeups = {}
        for explanation in maps:
            if explanation.closeup is not None:
                corners = " ".join(str(round(value)) for value in explanation.closeup_xyxy)
                closeups[_CLOSEUP + corners] = pack_photo(explanation.closeup)
        return cls(maps[0].image_size, closeups, maps[0].preview)

    @cached_property
    def pixels(self) -> np.ndarray:
        if self.is_blank:
            return np.full((8, 8, 3), 128, np.uint8)
        return unpack_photo(self._pictures[_PHOTO]) if self._pixels is None else self._pixels

    def is_coarse_at(self, frame: np.ndarray) -> bool:
        """Return whether downscaling the photo loses detail that a close-up of `frame` shows."""
        scale = _PHOTO_SIDE / max(self.size)
        return scale < 0.7 and scale * (frame[2:] - frame[:2]).max() < CROP_SIDE

    def crop(self, frame: np.ndarray) -> np.ndarray:
        """Crop a frame from the smallest close-up that contains it, or else from the photo."""
        pixels = self.pixels
        covers = np.array([0, 0, *self.size])
        holding = []
        for name in self._pictures:
            if name.startswith(_CLOSEUP):
                box = np.array(name.split()[1:], float)
                if (box[:2] <= frame[:2]).all() and (box[2:] >= frame[2:]).all():
                    holding.append((name, box))
        if holding:
            name, covers = min(holding, key=lambda pair: (pair[1][2:] - pair[1][:2]).max())
            pixels = unpack_photo(self._pictures[name])
        return crop(pixels, covers.tolist(), frame, CROP_SIDE)
