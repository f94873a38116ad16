"""Turns the sections of a .cfg file into layers, and checks the shape of each.

Each reader in `_READERS` takes a section, the shape of its input and the output shapes of all
earlier layers. It returns the layer and the shape of its output.
"""

from pathlib import Path
from typing import NamedTuple

from detexplain.adapters.darknet import layers as dn
from detexplain.adapters.darknet.cfg import CfgSection, read_sections
from detexplain.core.errors import InputError, suggest
from detexplain.core.frame import Size

MAX_SIDE = 8192
# These options change what a layer computes, so ignoring one would silently give wrong boxes.
_UNSUPPORTED = (
    "antialiasing assisted_excitation binary coordconv flipped maxpool_depth rotate share_index "
    "stretch stretch_sway sway weights_type xnor"
)


class Shape(NamedTuple):
    """The shape of a feature map."""

    width: int
    height: int
    channels: int


def parse_network(path: Path, size: Size | None = None) -> dn.Network:
    """Read a cfg. `size` replaces the input size that it states."""
    net, *sections = read_sections(path)
    channels = net.integer("channels", 3)
    if channels != 3 and (channels != 1 or not sections or "conv" not in sections[0].kind):
        message = "only channels=3 (RGB), or 1 (grey) before a convolution, are supported."
        raise net.error(message, "channels")
    size = size or (
        net.integer("width", None, 1, MAX_SIDE),
        net.integer("height", None, 1, MAX_SIDE),
    )
    layers: list[dn.Layer] = []
    shapes: list[Shape] = []
    shape = Shape(*size, channels)
    for section in sections:
        if section.kind not in _READERS:
            raise section.error(
                f"unknown layer [{section.kind}]. {suggest(section.kind, _READERS)}"
            )
        for key in _UNSUPPORTED.split():
            if section.text(key, "0") not in ("0", "none"):
                raise section.error(f"the option {key} is not supported. Export to ONNX.", key)
        layer, shape = _READERS[section.kind](section, shape, shapes)
        if not 1 <= min(shape[:2]) <= max(shape[:2]) <= MAX_SIDE:
            raise section.error(
                f"this layer's output would be {shape.width}x{shape.height}. "
                "Check its size and stride, and the input size."
            )
        layers.append(layer)
        shapes.append(shape)
    network = dn.Network(size, net.flag("letter_box"), tuple(layers), tuple(s[:2] for s in shapes))
    counts = sorted({head.classes for head in network.heads})
    if not counts:
        raise InputError(f"{path} has no [yolo] layer. Give the whole cfg of a YOLO detector.")
    if len(counts) > 1:
        raise InputError(f"{path}: its [yolo] layers have classes={counts}. Make them equal.")
    return network


Parsed = tuple[dn.Layer, Shape]


def _activation(section: CfgSection, default: str) -> str:
    name = section.text("activation", default)
    name = {"silu": "swish"}.get(name, name)
    if name not in dn.ACTIVATIONS:
        message = f"unknown activation {name!r}. {suggest(name, dn.ACTIVATIONS)}"
        raise section.error(message, "activation")
    return name


def _stride(section: CfgSection) -> int:
    stride = section.integer("stride", 1, most=64)
    across, down = (section.integer(key, stride, most=64) for key in ("stride_x", "stride_y"))
    if across != down:
        raise section.error("stride_x and stride_y must be equal.", "stride_x")
    return across


def _sources(section: CfgSection, key: str, earlier: list[Shape]) -> list[int]:
    """Return the indices of the layers that an option names. Negative values count backwards."""
    indices = [index + len(earlier) if index < 0 else index for index in section.integers(key)]
    if not all(0 <= index < len(earlier) for index in indices):
        message = f"{key}={section.text(key)} must point to earlier layers; this is {len(earlier)}."
        raise section.error(message, key)
    return indices


def _check_same_size(section: CfgSection, shapes: list[Shape]) -> None:
    if len({shape[:2] for shape in shapes}) > 1:
        sizes = " and ".join(f"{shape.width}x{shape.height}" for shape in shapes)
        raise section.error(
            f"[{section.kind}] joins maps of {sizes}. Use an input size that is a multiple of the "
            "network's stride, usually 32."
        )


def _convolution(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    filters = section.integer("filters", 1)
    size = section.integer("size", 1, most=64)
    stride = _stride(section)
    groups = section.integer("groups", 1)
    dilation = section.integer("dilation", 1, most=64) if size > 1 else 1
    pad = dilation * (size // 2 if section.flag("pad") else section.integer("padding", 0, 0, 64))
    if shape.channels % groups or filters % groups:
        message = f"groups={groups} must divide the {shape.channels} inputs and {filters} filters."
        raise section.error(message, "groups")
    normalized = section.flag("batch_normalize")
    activation = _activation(section, "logistic")
    layer = dn.Convolution(
        shape.channels, filters, size, stride, pad, groups, dilation, normalized, activation
    )
    width, height = ((n + 2 * pad - dilation * (size - 1) - 1) // stride + 1 for n in shape[:2])
    return layer, Shape(width, height, filters)


def _max_pool(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    stride = _stride(section)
    size = section.integer("size", stride, most=64)
    pad = section.integer("padding", size - 1, 0, 2 * size - 2)
    width, height = ((n + pad - size) // stride + 1 for n in shape[:2])
    return dn.MaxPool(size, stride, pad // 2, pad - pad // 2), Shape(width, height, shape.channels)


def _average_pool(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    return dn.AveragePool(), Shape(1, 1, shape.channels)


def _upsample(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    if section.number("scale", 1) != 1:
        raise section.error("only scale=1 is supported. Export to ONNX.", "scale")
    stride = section.integer("stride", 2, most=64)
    return dn.Upsample(stride), Shape(shape.width * stride, shape.height * stride, shape.channels)


def _dropout(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    return dn.Identity(), shape


def _route(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    sources = _sources(section, "layers", earlier)
    _check_same_size(section, [earlier[index] for index in sources])
    groups = section.integer("groups", 1)
    group = section.integer("group_id", 0, 0, groups - 1)
    parts = []
    for index in sources:
        channels = earlier[index].channels
        chunk, rest = divmod(channels, groups)
        if rest:
            raise section.error(f"groups={groups} must divide {channels} channels.", "groups")
        parts.append(dn.ChannelSlice(index, group * chunk, (group + 1) * chunk, channels))
    total = sum(part.stop - part.start for part in parts)
    return dn.Route(tuple(parts)), earlier[sources[0]]._replace(channels=total)


def _shortcut(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    sources = _sources(section, "from", earlier)
    _check_same_size(section, [shape, *(earlier[index] for index in sources)])
    parts = tuple(
        dn.ChannelSlice(
            index, 0, min(shape.channels, earlier[index].channels), earlier[index].channels
        )
        for index in sources
    )
    return dn.Shortcut(parts, shape.channels, _activation(section, "linear")), shape


def _product(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    """Read a [sam] or [scale_channels] section."""
    source = _sources(section, "from", earlier)[0]
    other = earlier[source]
    if shape not in (other, Shape(1, 1, other.channels), other._replace(channels=1)):
        raise section.error(f"can't multiply {tuple(shape)} by {tuple(other)}. Check from=.")
    return dn.Product(source, _activation(section, "linear")), other


def _head(section: CfgSection, shape: Shape, earlier: list[Shape]) -> Parsed:
    """Read a [yolo] section, and check that the previous layer has the filters that it needs."""
    classes = section.integer("classes", 20)
    values = section.numbers("anchors")
    if len(values) % 2 or min(values) <= 0:
        raise section.error("anchors must be pairs of positive numbers.", "anchors")
    anchors = list(zip(values[::2], values[1::2], strict=True))
    mask = section.integers("mask") if "mask" in section.options else range(len(anchors))
    if not all(0 <= index < len(anchors) for index in mask):
        raise section.error(f"mask must pick from anchors 0 to {len(anchors) - 1}.", "mask")
    needed = len(mask) * (classes + 5)
    if shape.channels != needed:
        raise section.error(
            f"classes={classes} with {len(mask)} anchors needs filters={needed} in the layer "
            f"before, which has {shape.channels}. Use the cfg that the model was trained with."
        )
    chosen = tuple(anchors[index] for index in mask)
    scale = section.number("scale_x_y", 1)
    squashed = section.flag("new_coords")
    return dn.Head((shape.width, shape.height), chosen, classes, scale, squashed), shape


_READERS = {
    "convolutional": _convolution,
    "conv": _convolution,
    "maxpool": _max_pool,
    "max": _max_pool,
    "avgpool": _average_pool,
    "upsample": _upsample,
    "dropout": _dropout,
    "route": _route,
    "shortcut": _shortcut,
    "sam": _product,
    "scale_channels": _product,
    "yolo": _head,
}
