"""Finds a preparation that reproduces a transformers image processor, and checks it.

The processor itself can't prepare each pass, because masks must be applied between its resizing and
its normalising.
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

# The mean difference allowed, in grey levels. Pillow and torchvision round a few resized pixels
# differently.
_TOLERANCE = 0.6
_SIZE_KEYS = ("size", "crop_size")


def process(processor: Any, image: np.ndarray, **options: Any) -> np.ndarray:
    """Return the processor's tensor for one image, with channels last."""
    inputs = processor(image, return_tensors="pt", input_data_format="channels_last", **options)
    return inputs["pixel_values"][0].permute(1, 2, 0).numpy()


class ProcessorPreparation(Preparation):
    """A preparation that resizes by running the processor and undoing its normalisation."""

    processor: Any = Field(exclude=True)
    own_size: Size = Field(exclude=True)
    scale: tuple[float, ...] = Field(exclude=True)  # a pixel is value x scale + offset
    offset: tuple[float, ...] = Field(exclude=True)
    reverses: bool = Field(exclude=True)  # whether the processor turns RGB into BGR

    def prepare(self, image: np.ndarray, size: Size) -> Frame:
        if self.resize not in ("processor", "crop"):  # the user has chosen another way
            return super().prepare(image, size)
        settings = self.processor.to_dict()
        ratio = max(size) / max(self.own_size)
        options: dict[str, Any] = {
            key: {name: round(side * ratio) for name, side in dict(settings[key]).items() if side}
            for key in _SIZE_KEYS
            if settings.get(key)
        }
        # OWLv2 pads an image to a square before it resizes.
        pads_to_square = type(self.processor).__name__.startswith("Owlv2")
        if settings.get("do_center_crop"):
            options["do_center_crop"] = False
        if settings.get("do_pad") and not pads_to_square:
            options["do_pad"] = False
        values = process(self.processor, image, **options) * self.scale + self.offset
        pixels = (
            np.rint(values[..., ::-1] if self.reverses else values).clip(0, 255).astype(np.uint8)
        )
        window = fit(size_of(image), size_of(pixels)) if pads_to_square else size_of(pixels)
        return Frame(np.ascontiguousarray(pixels), (0, 0), window, size_of(image))


def checked_preparation(
    processor: Any, guess: tuple[Preparation, Size] | None
) -> tuple[Preparation, Size]:
    """Return the first preparation and size that match the processor on several test images.

    Plain preparations are faster, so they are tried before one that runs the processor.
    """
    photo = read_image(sample_photo())
    # Test a small, tall image and wide ones of six widths, since crops round in different ways.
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
    """Yield the guess, the guess with crops rounded down, and then a `ProcessorPreparation`."""
    if guess:
        yield guess
        yield guess[0].model_copy(update={"crop_rounding": "down"}), guess[1]
    # Images of one flat colour reveal the processor's normalisation and its order of channels.
    black, white, red = (
        process(processor, np.full((64, 64, 3), colour, np.uint8))[
            output_size[1] // 2, output_size[0] // 2
        ].astype(float)
        for colour in (0, 255, (255, 0, 0))
    )
    if not (white > black).all():
        return
    deviation = 255 / (white - black)
    reverses = bool(np.argmax(red - black) == 2)
    mean = -black * deviation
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
