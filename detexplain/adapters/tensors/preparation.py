"""Turns an image into a model's input. It is resized before masking, and normalised after."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveFloat, PositiveInt

from detexplain.core import frame
from detexplain.core.backend import Backend, Tensor
from detexplain.core.frame import Frame, Size, size_of

Channels = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
_FILTERS = {"antialias": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_LONGEST_CROPPED = 8  # the limit on a resized image's longer side, in multiples of its shorter one
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, by which OpenCV and Pillow make an image grey


@dataclass(frozen=True)
class InputForm:
    """The axis order, type and number of channels of the tensor that a model takes."""

    channels_last: bool = False
    dtype: str = "float32"
    grey: bool = False


class Preparation(BaseModel):
    """How an image is resized and normalised for a model: the [input] table of a model card."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    resize: Literal[
        "stretch",
        "letterbox",
        "rectangle",
        "top-left",
        "fit",
        "shorter-side",
        "crop",
        "stretch-crop",
        "shrink",
        "processor",
    ] = "stretch"
    interpolation: Literal["linear", "antialias", "bicubic"] = "linear"
    pad: int = Field(default=114, ge=0, le=255)
    stride: PositiveInt = 32  # "rectangle" pads each side only to a multiple of this
    crop: float = Field(default=0.875, gt=0, le=1)  # the share of the shorter side that is kept
    crop_rounding: Literal["nearest", "down"] = "nearest"  # how the crop's corner is rounded
    # For "shorter-side": the limit on the longer side, in multiples of the shorter one.
    longest: float = Field(default=1333 / 800, ge=1)
    channels: Literal["rgb", "bgr"] = "rgb"
    # A value is (pixel / divide - mean) / deviation, with channels in the model's order.
    divide: PositiveFloat = 255
    mean: Channels = (0, 0, 0)
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)

    def prepare(self, image: np.ndarray, size: Size) -> Frame:
        """Resize and pad an image for an input of `size`. Any cropping is left to `tensor`."""
        if self.resize in ("letterbox", "rectangle", "top-left"):
            stride = self.stride if self.resize == "rectangle" else None
            centred = self.resize != "top-left"
            return frame.letterbox(image, size, self.pad, centred=centred, stride=stride)
        size = self._resized(size_of(image), size)
        if self.interpolation == "linear":
            return frame.stretch(image, size)
        pixels = np.array(Image.fromarray(image).resize(size, _FILTERS[self.interpolation]))
        return Frame(pixels, (0, 0), size, size_of(image))

    def tensor(self, xp: Backend, batch: Tensor, size: Size, form: InputForm) -> Tensor:
        """Crop, reorder and normalise prepared pixels into the tensor that the model receives."""
        if self.resize in ("crop", "stretch-crop"):
            # Crop after masking, so that maps cover the whole image and show what is ignored.
            rounded = round if self.crop_rounding == "nearest" else int
            x, y = (rounded((batch.shape[2 - axis] - size[axis]) / 2) for axis in (0, 1))
            batch = batch[:, y : y + size[1], x : x + size[0]]
        if form.grey:
            luma = xp.constant(np.array(LUMA, np.float32)[:, None])
            batch = xp.round(xp.matmul(xp.cast(batch, "float32"), luma))
        if not form.channels_last:
            batch = xp.channels_first(batch)
        if self.channels == "bgr":
            batch = xp.flip(batch, 3 if form.channels_last else 1)
        if form.dtype == "uint8":  # such a model normalises for itself
            return xp.cast(batch, "uint8")
        steps = np.array([(self.divide,) * 3, self.mean, self.deviation], np.float32)
        steps = steps[:, : 1 if form.grey else 3]
        steps = steps if form.channels_last else steps[:, :, None, None]
        return xp.cast(xp.normalised(batch, steps), form.dtype)

    def _resized(self, original: Size, size: Size) -> Size:
        """Return the size to which an image is scaled, for the resize modes that don't pad."""
        if self.resize in ("stretch", "processor"):  # a subclass runs the processor itself
            return size
        if self.resize == "stretch-crop":
            return int(size[0] / self.crop + 1e-9), int(size[1] / self.crop + 1e-9)
        if self.resize == "fit":
            scale = min(size[0] / original[0], size[1] / original[1])
            return max(int(original[0] * scale), 1), max(int(original[1] * scale), 1)
        if self.resize == "shrink":
            return original if max(original) <= max(size) else frame.fit(original, size)
        shorter = int(max(size) / self.crop + 1e-9) if self.resize == "crop" else min(size)
        scale = shorter / min(original)
        if self.resize == "shorter-side":
            scale = min(scale, round(self.longest * shorter) / max(original))
        # The longer side is rounded down, as the models' own processors do.
        width, height = (
            round(side * scale) if side == min(original) else int(side * scale + 1e-9)
            for side in original
        )
        limit = _LONGEST_CROPPED * shorter
        return min(max(width, 1), limit), min(max(height, 1), limit)


IMAGENET = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
