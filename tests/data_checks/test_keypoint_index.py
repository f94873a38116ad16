import cv2
import numpy as np
import pytest

from detexplain.data_checks.keypoint_index import KeypointIndex


@pytest.mark.parametrize("images", [2, 200])
def test_a_near_descriptor_is_the_one_that_brute_force_finds(images):
    rng = np.random.default_rng(0)
    held = rng.integers(256, size=(images * 100, 32), dtype=np.uint8)
    sought = held[-200:] ^ np.packbits(rng.random((200, 256)) < 0.05, axis=1)
    numbers, distances = KeypointIndex(np.split(held, images)).nearest(sought, 4)
    exact = cv2.BFMatcher(cv2.NORM_HAMMING).match(sought, held)
    same = numbers[:, 0] == [match.trainIdx for match in exact]
    assert same.mean() >= 0.98
    assert (distances[:, 0] == [match.distance for match in exact])[same].all()


def test_no_neighbour_counts_twice():
    held = np.uint8([[0] * 32, [255] * 32])
    numbers, distances = KeypointIndex([held]).nearest(held[:1], 4)
    assert numbers[0, :2].tolist() == [0, 1]
    assert distances[0].tolist() == [0, 256, 257, 257]
