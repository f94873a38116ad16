"""How an image becomes a model's input: resized before masking, and normalised after."""

from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveFloat

from detexplain.core import frame
from detexplain.core.frame import Frame, Size, size_of

Channels = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
_FILTERS = {"antialias": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_LONGEST_CROPPED = 8


class Preparation(BaseModel):
    """The [input] table of a card."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    resize: Literal["stretch", "letterbox", "top-left", "shorter-side", "crop", "shrink"] = (
        "stretch"
    )
    interpolation: Literal["linear", "antialias", "bicubic"] = "linear"
    pad: int = Field(default=114, ge=0, le=255)
    crop: float = Field(
        default=0.875, gt=0, le=1
    )  # the share of the shorter side that "crop" keeps
    longest: float = Field(default=1333 / 800, ge=1)  # for "shorter-side", in times that side
    channels: Literal["rgb", "bgr"] = "rgb"
    # A value is (pixel / divide - mean) / deviation, with channels in the model's order.
    divide: PositiveFloat = 255
    mean: Channels = (0, 0, 0)
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)

    def prepare(self, image: np.ndarray, size: Size) -> Frame:
        if self.resize in ("letterbox", "top-left"):
            return frame.letterbox(image, size, self.pad, centred=self.resize == "letterbox")
        size = self._resized(size_of(image), size)
        if self.interpolation == "linear":
            return frame.stretch(image, size)
        pixels = np.array(Image.fromarray(image).resize(size, _FILTERS[self.interpolation]))
        return Frame(pixels, (0, 0), size, size_of(image))

    def tensor(
        self, batch: np.ndarray, size: Size, dtype: np.dtype, channels_last: bool
    ) -> np.ndarray:
        if self.resize == "crop":
            # Cut after masking, so that maps cover the whole image and show what the model ignores.
            x, y = (
                round((have - want) / 2) for have, want in zip(size_of(batch[0]), size, strict=True)
            )
            batch = batch[:, y : y + size[1], x : x + size[0]]
        if self.channels == "bgr":
            batch = batch[..., ::-1]
        if not channels_last:
            batch = batch.transpose(0, 3, 1, 2)
        if dtype == np.uint8:  # such a model normalises for itself
            return np.ascontiguousarray(batch)
        shape = (3,) if channels_last else (3, 1, 1)
        mean, deviation = (
            np.array(v, np.float32).reshape(shape) for v in (self.mean, self.deviation)
        )
        values = batch.astype(np.float32, order="C")
        values *= 1 / (self.divide * deviation)
        if mean.any():
            values -= mean / deviation
        return values.astype(dtype, copy=False)

    def _resized(self, original: Size, size: Size) -> Size:
        if self.resize == "stretch":
            return size
        if self.resize == "shrink":
            return original if max(original) <= max(size) else frame.fit(original, size)
        shorter = int(max(size) / self.crop) if self.resize == "crop" else min(size)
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
