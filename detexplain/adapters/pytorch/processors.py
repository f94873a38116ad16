"""A preparation that gives the tensor of a transformers image processor, checked against it.

The processor itself can't serve each pass: masks go between its resizing and its normalising.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from detexplain.adapters.processor_config import pad_size, padded
from detexplain.adapters.tensors.preparation import InputForm, Preparation
from detexplain.core.backend import NUMPY
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, Size, fit, size_of
from detexplain.io.images import read_image, sample_photo

# In grey levels, on average. Pillow and torchvision round a few resized pixels differently.
_TOLERANCE = 0.6
_SIZE_KEYS = ("size", "crop_size")


def process(processor: Any, image: np.ndarray, **options: Any) -> np.ndarray:
    """Its tensor for one image, channels last."""
    inputs = processor(image, return_tensors="pt", input_data_format="channels_last", **options)
    return inputs["pixel_values"][0].permute(1, 2, 0).numpy()


class ProcessorPreparation(Preparation):
    """Resizes by running the processor and undoing its normalisation."""

    processor: Any = Field(exclude=True)
    own_size: Size = Field(exclude=True)
    scale: tuple[float, ...] = Field(exclude=True)  # from its values to RGB pixels
    offset: tuple[float, ...] = Field(exclude=True)
    reverses: bool = Field(exclude=True)

    def prepare(self, image: np.ndarray, size: Size) -> Frame:
        if self.resize not in ("processor", "crop"):  # the user has chosen another way
            return super().prepare(image, size)
        settings, ratio = self.processor.to_dict(), max(size) / max(self.own_size)
        options: dict[str, Any] = {
            key: {name: round(side * ratio) for name, side in dict(settings[key]).items() if side}
            for key in _SIZE_KEYS
            if settings.get(key)
        }
        squares = type(self.processor).__name__.startswith("Owlv2")  # pads before it resizes
        if settings.get("do_center_crop"):
            options["do_center_crop"] = False
        if settings.get("do_pad") and not squares:
            options["do_pad"] = False
        values = process(self.processor, image, **options) * self.scale + self.offset
        pixels = (
            np.rint(values[..., ::-1] if self.reverses else values).clip(0, 255).astype(np.uint8)
        )
        window = fit(size_of(image), size_of(pixels)) if squares else size_of(pixels)
        return Frame(np.ascontiguousarray(pixels), (0, 0), window, size_of(image))


def checked_preparation(
    processor: Any, guess: tuple[Preparation, Size] | None
) -> tuple[Preparation, Size]:
    """The first preparation that agrees with the processor. Plain ones are faster, and come
    first."""
    photo = read_image(sample_photo())
    # Tall, small, and wide with each remainder, since crops round in different ways.
    images = [photo, photo[:301, 100:251], *(photo[100:333, :width] for width in range(400, 406))]
    expected = [process(processor, image) for image in images]
    pad = pad_size(processor.to_dict())
    for preparation, size in _candidates(processor, guess, size_of(expected[0])):
        level = 1 / (preparation.divide * np.mean(preparation.deviation))
        for image, theirs in zip(images, expected, strict=True):
            pixels = preparation.prepare(image, size).pixels[None]
            ours = padded(NUMPY, preparation.tensor(NUMPY, pixels, size, InputForm()), pad)[0]
            ours = ours[0].transpose(1, 2, 0)
            if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > _TOLERANCE * level:
                break
        else:
            return preparation, size
    raise InputError(
        f"Can't reproduce what {type(processor).__name__} does to an image, so the model would get "
        "the wrong input. Wrap the processor and the model in a function, and load that."
    )


def _candidates(
    processor: Any, guess: tuple[Preparation, Size] | None, output_size: Size
) -> Iterator[tuple[Preparation, Size]]:
    if guess:
        yield guess
        yield guess[0].model_copy(update={"crop_rounding": "down"}), guess[1]
    # Flat colours show its normalisation and its order of channels.
    black, white, red = (
        process(processor, np.full((64, 64, 3), colour, np.uint8))[
            output_size[1] // 2, output_size[0] // 2
        ].astype(float)
        for colour in (0, 255, (255, 0, 0))
    )
    if not (white > black).all():
        return
    deviation = 255 / (white - black)
    reverses, mean = bool(np.argmax(red - black) == 2), -black * deviation
    crops = processor.to_dict().get("do_center_crop")
    size = guess[1] if guess and not crops else output_size
    exact = ProcessorPreparation(
        channels="bgr" if reverses else "rgb",
        crop_rounding="down",
        divide=1,
        mean=tuple(mean.round(3)),
        deviation=tuple(deviation.round(3)),
        processor=processor,
        own_size=size,
        scale=tuple(deviation),
        offset=tuple(mean),
        reverses=reverses,
    )
    yield exact.model_copy(update={"resize": "crop" if crops else "processor"}), size
