"""Builds a 3x3 convolution with about half the multiplications, from stock ONNX nodes.

This is Winograd's minimal filtering (Lavin and Gray 2016), applied along the vertical axis only.
With one axis, the products remain convolutions, which ONNX Runtime runs near a core's peak speed,
and the weights only double in size.
"""

import platform

import numpy as np

from detexplain.adapters.onnx_graph import Graph, Value
from detexplain.core.frame import Size

# With fewer channels or rows, the transforms cost more than the products save.
_LEAST_CHANNELS = 128
_LEAST_SIDE = 10
# Where the polynomials are evaluated, besides infinity. These keep rounding errors near 1e-6.
_POINTS = (0, 1, -1, 2, -0.5, -2, 0.5)


def suits_this_processor() -> bool:
    """Return whether the CPU is x86-64, the only kind on which this method is used."""
    # Elsewhere ONNX Runtime has no blocked kernels for the thin convolutions used here.
    return platform.machine().lower() in ("x86_64", "amd64")


def pays(kernel: np.ndarray, size: Size) -> bool:
    """Return whether this method beats a plain convolution for this kernel and feature map size."""
    filters, channels, *sides = kernel.shape
    return (
        sides == [3, 3]
        and filters * channels >= _LEAST_CHANNELS**2
        and channels % 16 == 0  # ONNX Runtime's widest block
        and min(size) >= _LEAST_SIDE
    )


def convolve(graph: Graph, x: Value, kernel: np.ndarray, bias: np.ndarray, size: Size) -> Value:
    """Add the nodes of a 3x3 convolution with stride 1 and padding 1, on feature maps of `size`."""
    width, height = size
    filters, channels = kernel.shape[:2]
    # Choose the number of output rows per tile that needs the fewest multiplications.
    rows = min((4, 5, 6), key=lambda rows: (rows + 2) * -(-height // rows))
    tiles = -(-height // rows)
    from_input, from_kernel, to_output = _transforms(rows)
    kernels = from_kernel.astype(np.float32) @ kernel.transpose(2, 0, 1, 3).reshape(3, -1)
    products = []
    for point, (taps, kernel_taps) in enumerate(zip(from_input, kernels, strict=True)):
        # Zero taps at either end are skipped. At most one leading tap is, so that the top padding
        # is never negative.
        used = np.flatnonzero(np.abs(taps) > 1e-9)
        start, stop = min(int(used[0]), 1), int(used[-1]) + 1
        mixed = graph.op(
            "Conv",
            x,
            np.tile(taps[start:stop, None], (channels, 1, 1, 1)),
            group=channels,
            strides=[rows, 1],
            pads=[1 - start, 0, max((tiles - 1) * rows + stop - 1 - height, 0), 0],
        )
        # The product at 1 reaches every row of a tile with weight 1, so it carries the bias.
        product = graph.op(
            "Conv",
            mixed,
            kernel_taps.reshape(filters, channels, 1, 3),
            bias if point == 1 else np.zeros_like(bias),
            pads=[0, 1, 0, 1],
        )
        product = graph.transpose(product, 0, 2, 3, 1)
        products.append(graph.op("Reshape", product, [0, tiles, 1, width * filters]))
    y = graph.op("MatMul", to_output, graph.op("Concat", *products, axis=2))
    y = graph.op("Reshape", y, [0, tiles * rows, width, filters])
    if tiles * rows > height:
        y = graph.op("Slice", y, [0], [height], [1])
    return graph.transpose(y, 0, 3, 1, 2)


def _transforms(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the transforms B, G and A of the input, the kernel and the output.

    A @ ((G @ kernel) * (B @ input)) gives `rows` outputs of the convolution.
    """

    def evaluate(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: rows + 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    return np.linalg.inv(evaluate(rows + 2)).T, evaluate(3), evaluate(rows).T
