import numpy as np
import pytest

from detexplain.core.backend import NUMPY


@pytest.mark.parametrize("divide", [1, 127.5, 255, 255 * 0.229])
def test_scaling_bytes_is_exactly_their_product_whatever_the_brightest(divide):
    rng = np.random.default_rng(0)
    images = np.array([rng.integers(0, top + 1, (3, 9, 37), np.uint8) for top in range(256)])
    factors = np.array([1, 0.9, 1.1], np.float32).reshape(3, 1, 1) / np.float32(divide)
    np.testing.assert_array_equal(NUMPY.scaled(images, factors), images * factors)
