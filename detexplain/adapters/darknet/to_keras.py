"""Builds a Darknet network as a Keras 3 model, from stock layers so that it loads anywhere."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
from keras import layers, ops

from detexplain.adapters.darknet import layers as dn
from detexplain.core.backend import Tensor
from detexplain.core.frame import Size


class KerasOperations:
    """Darknet's operations as Keras layers, on channels-last feature maps."""

    def convolve(
        self, x: Tensor, layer: dn.Convolution, size: Size, kernel: np.ndarray, bias: np.ndarray
    ) -> Tensor:
        # At strides over 1, TensorFlow's "same" pads one side only, unlike Darknet.
        same = layer.stride == 1 and 2 * layer.pad == layer.dilation * (layer.size - 1)
        if layer.pad and not same:
            x = layers.ZeroPadding2D(layer.pad)(x)
        shape = {
            "kernel_size": layer.size,
            "strides": layer.stride,
            "dilation_rate": layer.dilation,
            "padding": "same" if same else "valid",
        }
        kernel = kernel.transpose(2, 3, 1, 0)
        if layer.groups == layer.channels:
            convolution = layers.DepthwiseConv2D(
                depth_multiplier=layer.filters // layer.groups,
                depthwise_initializer="zeros",
                **shape,
            )
            kernel = kernel.reshape(layer.size, layer.size, layer.channels, -1)
        else:
            convolution = layers.Conv2D(
                layer.filters, groups=layer.groups, kernel_initializer="zeros", **shape
            )
        x = convolution(x)
        convolution.set_weights([kernel, bias])
        return x

    def activate(self, x: Tensor, activation: str) -> Tensor:
        if activation == "leaky":
            return layers.LeakyReLU(dn.LEAKY_SLOPE)(x)
        return layers.Activation("sigmoid" if activation == "logistic" else activation)(x)

    def max_pool(self, x: Tensor, layer: dn.MaxPool) -> Tensor:
        if layer.after:
            sides = (layer.before, layer.after)
            # The padding is finite, because a saved model's JSON has no minus infinity.
            x = ops.pad(x, [(0, 0), sides, sides, (0, 0)], constant_values=-3e38)
        return layers.MaxPooling2D(layer.size, layer.stride)(x)

    def average(self, x: Tensor) -> Tensor:
        return layers.GlobalAveragePooling2D(keepdims=True)(x)

    def upsample(self, x: Tensor, stride: int) -> Tensor:
        return layers.UpSampling2D(stride)(x)

    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        return x[:, :, :, start:stop]

    def concatenate(self, parts: list[Tensor]) -> Tensor:
        return layers.Concatenate()(parts)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return layers.Add()([a, b])

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return layers.Multiply()([a, b])


@contextmanager
def _plain_settings() -> Iterator[None]:
    """Set Keras to channels-last and float32 for the duration of the block.

    Layers take both from Keras's global settings, and half precision would overflow.
    """
    layout = keras.config.image_data_format()
    policy = keras.config.dtype_policy()
    keras.config.set_image_data_format("channels_last")
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_image_data_format(layout)
        keras.config.set_dtype_policy(policy)


@_plain_settings()
def to_keras(network: dn.Network, weights: dn.Weights) -> keras.Model:
    """Build a model from RGB images in 0-1 to (batch, proposals, 5 + classes).

    Each row is a centre and a size in input pixels, objectness, and class probabilities.
    """
    images = keras.Input((*network.size[::-1], 3), dtype="float32", name="images")
    raw = dn.lower(network, weights, KerasOperations(), images)
    decoded = [
        _decode(x, head, network.anchor_table(head))
        for x, head in zip(raw, network.heads, strict=True)
    ]
    # load_model tells from the name how to prepare an image.
    name = "darknet_letterbox" if network.letterbox else "darknet"
    return keras.Model(images, ops.concatenate(decoded, axis=1), name=name)


def _decode(x: Tensor, head: dn.Head, table: np.ndarray) -> Tensor:
    """Decode a head's input into rows of centre, size, objectness and class probabilities."""
    raw = layers.Reshape((len(table), head.classes + 5))(x)
    squashed = raw if head.squashed else ops.sigmoid(raw)
    raw_sizes = raw[:, :, 2:4]
    anchor_scale = (
        4 * ops.square(raw_sizes)
        if head.squashed
        else ops.exp(ops.minimum(raw_sizes, dn.MAX_LOG_SIZE))
    )
    centres = ops.add(ops.multiply(squashed[:, :, :2], table[:, 2:4]), table[:, :2])
    sizes = ops.multiply(anchor_scale, table[:, 4:])
    return ops.concatenate([centres, sizes, squashed[:, :, 4:]], axis=-1)
