"""Describes a Darknet network as a list of layers, which `lower` builds on any engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from detexplain.core.frame import Size

ACTIVATIONS = ("linear", "leaky", "relu", "relu6", "mish", "swish", "logistic", "tanh")
LEAKY_SLOPE = 0.1
MAX_LOG_SIZE = 20.0  # keeps exp() of a wild box size, and the box's area, finite in float32


@dataclass(frozen=True)
class Convolution:
    """A [convolutional] layer from `channels` to `filters`, with batch norm if `normalized`."""

    channels: int
    filters: int
    size: int
    stride: int
    pad: int
    groups: int
    dilation: int
    normalized: bool
    activation: str

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        return self.filters, self.channels // self.groups, self.size, self.size


@dataclass(frozen=True)
class MaxPool:
    """A [maxpool] layer, padded by `before` at the top and left and by `after` opposite."""

    size: int
    stride: int
    before: int
    after: int


@dataclass(frozen=True)
class AveragePool:
    """An [avgpool] layer, which averages over the whole feature map."""


@dataclass(frozen=True)
class Identity:
    """A [dropout] layer, which does nothing at inference but still counts in layer indices."""


@dataclass(frozen=True)
class Upsample:
    """An [upsample] layer, which enlarges the feature map by nearest neighbour."""

    stride: int


@dataclass(frozen=True)
class ChannelSlice:
    """Channels `start` to `stop` of an earlier layer, which has `channels` in all."""

    layer: int
    start: int
    stop: int
    channels: int


@dataclass(frozen=True)
class Route:
    """A [route] layer, which concatenates channels of earlier layers."""

    parts: tuple[ChannelSlice, ...]


@dataclass(frozen=True)
class Shortcut:
    """A [shortcut] layer, which adds each part to the first channels of the previous layer."""

    parts: tuple[ChannelSlice, ...]
    channels: int
    activation: str


@dataclass(frozen=True)
class Product:
    """A [sam] or [scale_channels] layer, which multiplies the previous layer by an earlier one."""

    layer: int
    activation: str


@dataclass(frozen=True)
class Head:
    """A [yolo] layer. Its input has (x, y, w, h, objectness, classes...) for each anchor."""

    grid: Size
    anchors: tuple[tuple[float, float], ...]
    classes: int
    scale_xy: float
    squashed: bool  # new_coords=1: the convolution before it has applied the sigmoid


Layer = (
    Convolution | MaxPool | AveragePool | Identity | Upsample | Route | Shortcut | Product | Head
)
Weights = Sequence[tuple[np.ndarray, np.ndarray]]  # each convolution's kernel and bias


@dataclass(frozen=True)
class Network:
    """A parsed cfg: the input size, how images are resized to it, and the layers in order."""

    size: Size
    letterbox: bool
    layers: tuple[Layer, ...]
    sizes: tuple[Size, ...]  # the size of each layer's output

    @property
    def heads(self) -> list[Head]:
        return [layer for layer in self.layers if isinstance(layer, Head)]

    @property
    def convolutions(self) -> list[Convolution]:
        return [layer for layer in self.layers if isinstance(layer, Convolution)]

    @property
    def stride(self) -> int | None:
        """The stride of the coarsest layer, or None unless every layer tiles the input evenly."""
        strides = np.divide(self.size, self.sizes)
        coarsest = int(strides.max())
        is_even = (strides[:, 0] == strides[:, 1]).all() and not (coarsest % strides).any()
        is_local = not any(isinstance(layer, AveragePool) for layer in self.layers)
        return coarsest if is_even and is_local else None

    def resized(self, size: Size) -> "Network":
        """Return the same network for an input whose sides are multiples of `stride`."""

        def scaled(sides: Size) -> Size:
            return sides[0] * size[0] // self.size[0], sides[1] * size[1] // self.size[1]

        layers = tuple(
            replace(layer, grid=scaled(layer.grid)) if isinstance(layer, Head) else layer
            for layer in self.layers
        )
        return replace(self, size=size, layers=layers, sizes=tuple(map(scaled, self.sizes)))

    def anchor_table(self, head: Head) -> np.ndarray:
        """Return the constants that decode a head's boxes, with a row for each proposal.

        Rows are ordered by grid row, grid column and anchor. Each holds three (x, y) pairs in input
        pixels: origin, gain and anchor size. A box's centre is origin + gain x sigmoid(t).
        """
        stride = np.divide(self.size, head.grid)
        cells = np.stack(np.meshgrid(*map(np.arange, head.grid)), axis=-1).reshape(-1, 1, 2)
        origin = (cells - (head.scale_xy - 1) / 2) * stride
        columns = np.broadcast_arrays(origin, head.scale_xy * stride, np.array(head.anchors))
        return np.concatenate(columns, axis=-1, dtype=np.float32).reshape(-1, 6)


T = TypeVar("T")


class Operations(Protocol[T]):
    """The operations that an engine provides on its own kind of tensor, for `lower` to call."""

    def convolve(
        self, x: T, layer: Convolution, size: Size, kernel: np.ndarray, bias: np.ndarray
    ) -> T: ...
    def activate(self, x: T, activation: str) -> T: ...
    def max_pool(self, x: T, layer: MaxPool) -> T: ...
    def average(self, x: T) -> T: ...
    def upsample(self, x: T, stride: int) -> T: ...
    def slice(self, x: T, start: int, stop: int) -> T: ...
    def concatenate(self, parts: list[T]) -> T: ...
    def add(self, a: T, b: T) -> T: ...
    def multiply(self, a: T, b: T) -> T: ...


def lower(network: Network, weights: Weights, ops: Operations[T], x: T) -> list[T]:
    """Apply the layers to images in 0-1 with an engine's `ops`, and return each head's input."""
    outputs: list[T] = []
    heads: list[T] = []
    parameters = iter(weights)

    def take(part: ChannelSlice) -> T:
        whole = outputs[part.layer]
        if part.stop - part.start == part.channels:
            return whole
        return ops.slice(whole, part.start, part.stop)

    def add(x: T, part: ChannelSlice, channels: int) -> T:
        if part.stop == channels:
            return ops.add(x, take(part))
        first = ops.add(ops.slice(x, 0, part.stop), take(part))
        return ops.concatenate([first, ops.slice(x, part.stop, channels)])

    for layer, size in zip(network.layers, network.sizes, strict=True):
        match layer:
            case Convolution():
                x = ops.convolve(x, layer, size, *next(parameters))
            case MaxPool():
                x = ops.max_pool(x, layer)
            case AveragePool():
                x = ops.average(x)
            case Upsample():
                x = ops.upsample(x, layer.stride)
            case Route():
                parts = [take(part) for part in layer.parts]
                x = parts[0] if len(parts) == 1 else ops.concatenate(parts)
            case Shortcut():
                for part in layer.parts:
                    x = add(x, part, layer.channels)
            case Product():
                x = ops.multiply(x, outputs[layer.layer])
            case Head():
                heads.append(x)
        if isinstance(layer, Convolution | Shortcut | Product) and layer.activation != "linear":
            x = ops.activate(x, layer.activation)
        outputs.append(x)
    return heads
