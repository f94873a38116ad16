"""OpenCV 4's reading of Darknet's files."""

import cv2
import numpy as np
import pytest

from detexplain.core.boxes import corners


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
