"""An image as the model takes it, with the way back to the original's coordinates."""

from dataclasses import dataclass

import cv2
import numpy as np

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Frame:
    """`pixels` is the model's input: uint8 RGB, not normalised, padding included.

    The picture fills the window of `size` whose corner is at `origin`. Masks, partitions and
    maps cover that window only.
    """

    pixels: np.ndarray
    origin: tuple[int, int]
    size: Size
    image_size: Size

    @property
    def window(self) -> tuple[slice, slice]:
        (x, y), (width, height) = self.origin, self.size
        return slice(y, y + height), slice(x, x + width)

    @property
    def picture(self) -> np.ndarray:
        return self.pixels[self.window]

    def to_window(self, xyxy: np.ndarray) -> np.ndarray:
        return xyxy * np.tile(np.divide(self.size, self.image_size), 2)

    def to_input(self, xyxy: np.ndarray) -> np.ndarray:
        return self.to_window(xyxy) + np.tile(self.origin, 2)

    def to_image(self, xyxy: np.ndarray) -> np.ndarray:
        return (xyxy - np.tile(self.origin, 2)) * np.tile(np.divide(self.image_size, self.size), 2)


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def bounds_of(mask: np.ndarray, image_size: Size) -> np.ndarray:
    """The box around a mask that covers an image of this size."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.tile(np.divide(image_size, size_of(mask)), 2) * [x, y, x + width, y + height]


def fit(image_size: Size, bounds: Size) -> Size:
    """The largest size inside `bounds` that keeps the image's proportions."""
    scale = min(bounds[0] / image_size[0], bounds[1] / image_size[1])
    return max(1, round(image_size[0] * scale)), max(1, round(image_size[1] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """A copy for display, with no side over `longest`."""
    if max(size_of(image)) <= longest:
        return image.copy()
    return cv2.resize(image, fit(size_of(image), (longest, longest)), interpolation=cv2.INTER_AREA)


def stretch(image: np.ndarray, size: Size) -> Frame:
    return Frame(cv2.resize(image, size), (0, 0), size, size_of(image))


def letterbox(
    image: np.ndarray, size: Size, pad: int, *, centred: bool = True, stride: int | None = None
) -> Frame:
    """With a `stride`, whole strides of padding are left out."""
    inner = fit(size_of(image), size)
    if stride:
        size = inner[0] + (size[0] - inner[0]) % stride, inner[1] + (size[1] - inner[1]) % stride
    origin = ((size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2) if centred else (0, 0)
    frame = Frame(np.full((size[1], size[0], 3), pad, np.uint8), origin, inner, size_of(image))
    frame.picture[:] = cv2.resize(image, inner)
    return frame


def padded_by_half_a_stride(image: np.ndarray, longest: int, stride: int, pad: int) -> Frame:
    """As Ultralytics validates a model that takes any size."""
    exact = np.multiply(size_of(image), longest / max(size_of(image)))
    width, height = np.minimum(np.ceil(exact), longest).astype(int).tolist()
    outer = (np.ceil(exact / stride + 0.5) * stride).astype(int).tolist()
    origin = (outer[0] - width) // 2, (outer[1] - height) // 2
    frame = Frame(
        np.full((*outer[::-1], 3), pad, np.uint8), origin, (width, height), size_of(image)
    )
    frame.picture[:] = cv2.resize(image, frame.size)
    return frame
