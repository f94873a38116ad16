"""Reads a transformers preprocessor_config.json without needing transformers or PyTorch."""

from collections.abc import Mapping
from typing import Any

from detexplain.adapters.tensors.preparation import Preparation
from detexplain.core.backend import Backend, Tensor
from detexplain.core.frame import Size

_BICUBIC = 3  # Pillow's code for bicubic resampling


def _sides(settings: Mapping[str, Any], key: str) -> dict[str, int]:
    """Return a size setting as named lengths, such as "shortest_edge", without the empty ones."""
    value = settings.get(key) or {}
    if isinstance(value, int):  # the form of early releases
        return {"shortest_edge": value, "longest_edge": settings.get("max_size") or 1333}
    return {name: side for name, side in dict(value).items() if side}


def read_processor(
    settings: Mapping[str, Any], classifier: bool
) -> tuple[Preparation, Size] | None:
    """Return the preparation and input size that these settings mean for most processors.

    Return None if the settings give no size.
    """
    sizes = _sides(settings, "size")
    rescale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    table: dict[str, Any] = {
        "interpolation": "bicubic" if settings.get("resample") == _BICUBIC else "antialias",
        "divide": 1 / rescale,
    }
    if settings.get("do_normalize"):
        table |= {"mean": settings["image_mean"], "deviation": settings["image_std"]}
    if settings.get("do_flip_channel_order"):
        table["channels"] = "bgr"
    size: Any = tuple(
        sizes.get(key) or sizes.get(f"max_{key}") or sizes.get("shortest_edge")
        for key in ("width", "height")
    )
    if None in size:
        return None
    if settings.get("do_center_crop"):
        crop = settings["crop_size"]
        crop = {"width": crop, "height": crop} if isinstance(crop, int) else dict(crop)
        table |= {"resize": "crop", "crop": min(crop["height"] / size[1], 1)}
        size = crop["width"], crop["height"]
    elif "max_height" in sizes:
        table["resize"] = "fit"
    elif "shortest_edge" in sizes and not classifier:
        table |= {"resize": "shorter-side", "longest": sizes.get("longest_edge", 1333) / size[0]}
    elif settings.get("crop_pct") and size[0] < 384:  # ConvNeXt's processor, which ResNets share
        table |= {"resize": "crop", "crop": settings["crop_pct"]}
    return Preparation(**table), size


def pad_size(settings: Mapping[str, Any]) -> Size | None:
    """Return the fixed size to which the processor pads images, or None if there is none."""
    sides = _sides(settings, "pad_size") if settings.get("do_pad") else {}
    return (sides["width"], sides["height"]) if sides else None


def padded(xp: Backend, images: Tensor, size: Size | None) -> tuple[Tensor, Tensor]:
    """Pad normalised images to `size` with zeros on the right and below.

    Return the images and a `pixel_mask` that is 1 on the image and 0 on the padding.
    """
    padding_needed = [
        max(want - have, 0)
        for want, have in zip((size or (0, 0))[::-1], images.shape[2:], strict=True)
    ]
    widths = [(0, 0), (0, padding_needed[0]), (0, padding_needed[1])]
    mask = xp.pad(xp.cast(xp.ones_like(images[:, 0]), "int64"), widths)
    return xp.pad(images, [(0, 0), *widths]) if any(padding_needed) else images, mask
