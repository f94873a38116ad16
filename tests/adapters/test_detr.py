import numpy as np

from detexplain.io.images import read_image, sample_photo
from tests.adapters.contract import check_contract

PHOTO = read_image(sample_photo())


def test_it_finds_the_person_and_runs_in_batches(detr):
    assert detr.detect(PHOTO, threshold=0.9).labels[0] == "person"
    pixels = detr.prepare(PHOTO).pixels
    batched = detr.propose(np.stack([pixels[::-1], pixels]))[1]
    np.testing.assert_allclose(batched.xyxy, detr.propose(pixels[None])[0].xyxy, atol=0.01)


def test_it_keeps_the_contract(detr):
    check_contract(detr, PHOTO)
