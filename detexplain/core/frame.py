"""An image as the model takes it, and the mapping back to the original image's coordinates."""

from dataclasses import dataclass

import cv2
import numpy as np

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Frame:
    """An image that has been resized and padded for the model.

    `pixels` is the model's input: uint8 RGB, not normalised, padding included. The resized image
    fills the window of `size` whose top-left corner is at `origin`. Masks, partitions and saliency
    maps cover that window only. `image_size` is the size of the original image.
    """

    pixels: np.ndarray
    origin: tuple[int, int]
    size: Size
    image_size: Size

    @property
    def window(self) -> tuple[slice, slice]:
        """Return the row and column slices of `pixels` that exclude the padding."""
        (x, y), (width, height) = self.origin, self.size
        return slice(y, y + height), slice(x, x + width)

    @property
    def picture(self) -> np.ndarray:
        """Return a view of the resized image without its padding."""
        return self.pixels[self.window]

    def to_window(self, xyxy: np.ndarray) -> np.ndarray:
        """Map boxes from the original image to the window, which excludes the padding."""
        return xyxy * np.tile(np.divide(self.size, self.image_size), 2)

    def to_input(self, xyxy: np.ndarray) -> np.ndarray:
        """Map boxes from the original image to the model's padded input."""
        return self.to_window(xyxy) + np.tile(self.origin, 2)

    def to_image(self, xyxy: np.ndarray) -> np.ndarray:
        """Map boxes from the model's padded input back to the original image."""
        return (xyxy - np.tile(self.origin, 2)) * np.tile(np.divide(self.image_size, self.size), 2)


def size_of(image: np.ndarray) -> Size:
    """Return an array's size as (width, height)."""
    return image.shape[1], image.shape[0]


def bounds_of(mask: np.ndarray, image_size: Size) -> np.ndarray:
    """Return a mask's bounding box, in the pixels of the image of `image_size` that it spans."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.tile(np.divide(image_size, size_of(mask)), 2) * [x, y, x + width, y + height]


def fit(image_size: Size, bounds: Size) -> Size:
    """Return the largest size inside `bounds` that keeps the image's aspect ratio."""
    scale = min(bounds[0] / image_size[0], bounds[1] / image_size[1])
    return max(1, round(image_size[0] * scale)), max(1, round(image_size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Return a copy of the image for display, with no side longer than `longest`."""
    if max(size_of(image)) <= longest:
        return image.copy()
    return cv2.resize(image, fit(size_of(image), (longest, longest)), interpolation=cv2.INTER_AREA)


def stretch(image: np.ndarray, size: Size) -> Frame:
    """Resize an image to `size`, without padding and without keeping its aspect ratio."""
    return Frame(cv2.resize(image, size), (0, 0), size, size_of(image))


def letterbox(
    image: np.ndarray, size: Size, pad: int, *, centred: bool = True, stride: int | None = None
) -> Frame:
    """Resize an image to fit `size` at its own aspect ratio, and pad it with grey level `pad`.

    If `stride` is given, whole strides of padding are dropped, so the frame may be smaller than
    `size`.
    """
    inner = fit(size_of(image), size)
    if stride:
        size = inner[0] + (size[0] - inner[0]) % stride, inner[1] + (size[1] - inner[1]) % stride
    origin = ((size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2) if centred else (0, 0)
    frame = Frame(np.full((size[1], size[0], 3), pad, np.uint8), origin, inner, size_of(image))
    frame.picture[:] = cv2.resize(image, inner)
    return frame


def padded_by_half_a_stride(image: np.ndarray, longest: int, stride: int, pad: int) -> Frame:
    """Resize and pad an image as Ultralytics does to validate a model that takes any size.

    The longer side becomes `longest`. Each dimension then gains half a stride of padding, and is
    rounded up to a whole number of strides.
    """
    exact = np.multiply(size_of(image), longest / max(size_of(image)))
    width, height = np.minimum(np.ceil(exact), longest).astype(int).tolist()
    outer = (np.ceil(exact / stride + 0.5) * stride).astype(int).tolist()
    origin = (outer[0] - width) // 2, (outer[1] - height) // 2
    frame = Frame(
        np.full((*outer[::-1], 3), pad, np.uint8), origin, (width, height), size_of(image)
    )
    frame.picture[:] = cv2.resize(image, frame.size)
    return frame
