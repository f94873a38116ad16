"""Seeded random weights in Darknet's format, and OpenCV 4's reading of them."""

import cv2
import numpy as np
import pytest

from detexplain.adapters.darknet.parse import parse_network
from detexplain.core.boxes import corners
from tests.toys import HEADER


def write_random_weights(cfg, path, gain=1.0):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(HEADER)
        for layer in parse_network(cfg).convolutions:
            parts = [rng.normal(0, 0.2, layer.filters)]
            if layer.normalized:
                ranges = ((0.8, 1.2), (-0.2, 0.2), (0.8, 1.2))  # scale, mean, variance
                parts += [rng.uniform(*limits, layer.filters) for limits in ranges]
            spread = gain * float(np.sqrt(12 / np.prod(layer.kernel_shape[1:])))
            parts.append((rng.random(layer.kernel_shape, "f") - 0.5) * spread)
            for part in parts:
                file.write(part.astype("<f4", copy=False).tobytes())
    return path


def opencv_proposals(cfg, weights, pixels):
    """Boxes in pixels, objectness, and objectness x class probability."""
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        pytest.skip("OpenCV 5 has no Darknet reader")
    unfiltered = weights.with_suffix(".opencv")
    unfiltered.write_text(cfg.read_text().replace("[yolo]", "[yolo]\nthresh=0"))
    net = cv2.dnn.readNetFromDarknet(str(unfiltered), str(weights))
    net.enableWinograd(False)
    net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
    size = pixels.shape[1::-1]
    return corners(rows[:, :2] * size, rows[:, 2:4] * size), rows[:, 4], rows[:, 5:]
