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
_MARGIN = 0.25  # of a box's sides, around it in its crop
_MOST_CLOSEUPS = 300  # of one image; any further crops come from its photo
_PHOTO, _CLOSEUP = "photo", "closeup "


def crop_frame(boxes: Iterable[Box], image_size: Size) -> np.ndarray:
    return frame_around([grown(box, _MARGIN).tolist() for box in boxes], image_size)


def keep_pictures(pixels: np.ndarray, frames: list[np.ndarray]) -> dict[str, bytes]:
    """A small photo, and a close-up of each frame that it shows too coarsely."""
    size = size_of(pixels)
    kept, scale = (
        {_PHOTO: pack_photo(shrink(pixels, _PHOTO_SIDE), quality=75)},
        _PHOTO_SIDE / max(size),
    )
    for frame in frames[:_MOST_CLOSEUPS] if scale < 1 else ():
        x0, y0, x1, y1 = np.append(np.floor(frame[:2]), np.ceil(frame[2:])).astype(int).tolist()
        if scale * max(x1 - x0, y1 - y0) < CROP_SIDE:
            closeup = shrink(pixels[y0:y1, x0:x1], CROP_SIDE)
            kept[f"{_CLOSEUP}{x0} {y0} {x1} {y1}"] = pack_photo(closeup, quality=80)
    return kept


def only_photos(pictures: Mapping[str, bytes]) -> dict[str, bytes]:
    return {
        name: picture
        for name, picture in pictures.items()
        if name == _PHOTO or name.startswith(_CLOSEUP)
    }


class Photo:
    """An image as far as it was kept. If nothing was, its boxes are drawn on grey."""

    def __init__(
        self, size: Size, pictures: Mapping[str, bytes], pixels: np.ndarray | None = None
    ) -> None:
        self.size, self._pictures, self._pixels = size, pictures, pixels
        self.is_blank = pixels is None and _PHOTO not in pictures

    @classmethod
    def of(cls, maps: Iterable[Explanation]) -> "Photo":
        """From explanations of one image."""
        maps = list(maps)
        closeups = {
            _CLOSEUP + " ".join(str(round(v)) for v in explanation.closeup_xyxy): pack_photo(
                explanation.closeup
            )
            for explanation in maps
            if explanation.closeup is not None
        }
        return cls(maps[0].image_size, closeups, maps[0].preview)

    @cached_property
    def pixels(self) -> np.ndarray:
        if self.is_blank:
            return np.full((8, 8, 3), 128, np.uint8)
        return unpack_photo(self._pictures[_PHOTO]) if self._pixels is None else self._pixels

    def is_coarse_at(self, frame: np.ndarray) -> bool:
        """Whether a small copy of a large photo would lose what a close-up of this frame shows."""
        scale = _PHOTO_SIDE / max(self.size)
        return scale < 0.7 and scale * (frame[2:] - frame[:2]).max() < CROP_SIDE

    def crop(self, frame: np.ndarray) -> np.ndarray:
        """From the smallest close-up that holds the frame, if any does."""
        pixels, covers = self.pixels, np.array([0, 0, *self.size])
        holding = [
            (name, box)
            for name in self._pictures
            if name.startswith(_CLOSEUP)
            and ((box := np.array(name.split()[1:], float))[:2] <= frame[:2]).all()
            and (box[2:] >= frame[2:]).all()
        ]
        if holding:
            name, covers = min(holding, key=lambda pair: (pair[1][2:] - pair[1][:2]).max())
            pixels = unpack_photo(self._pictures[name])
        return crop(pixels, covers.tolist(), frame, CROP_SIDE)
