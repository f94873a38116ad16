"""What every adapter must do, on an image that is not square."""

import cloudpickle
import numpy as np
import pytest

import detexplain as dx
from detexplain.core.boxes import iou


def check_contract(model, image, expected=None, threshold=None):
    """`expected` is a target that some other model or library found there."""
    height, width = image.shape[:2]
    assert height != width
    found = model.detect(image, threshold=threshold)
    assert len(found)
    assert (np.diff(found.confidence) <= 0).all()
    target = found[0]
    if expected:
        overlaps = iou(np.array([expected.xyxy]), found.xyxy)[0]
        assert overlaps[np.equal(found.labels, expected.label)].max() > 0.7
    if model.is_classifier:
        assert target.xyxy == pytest.approx((0, 0, width, height))

    [one] = dx.explain(model, image, targets=target, method="hsic", budget=6, grid=2)
    assert one.saliency.shape == (height, width)
    assert np.isfinite(one.saliency).all()
    assert one.score >= target.confidence * (1 - 1e-3)
    assert one.class_term == model.class_term
    [measured] = dx.evaluate(model, image, one, metrics=["deletion", "insertion"], steps=2)
    assert measured.deletion_curve[0] == measured.insertion_curve[-1] == pytest.approx(one.score)
    assert measured.deletion_curve[-1] != one.score

    again = cloudpickle.loads(cloudpickle.dumps(model))  # as a sweep's worker gets it
    assert again.detect(image, threshold=threshold).confidence[0] == pytest.approx(
        target.confidence, rel=1e-3
    )
