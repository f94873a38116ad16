import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from detexplain.io.packing import pack_map, pack_photo, unpack_map, unpack_photo


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_any_map_comes_back_bit_for_bit(values):
    assert unpack_map(pack_map(values)).tobytes() == values.tobytes()


def test_pure_noise_can_be_packed():
    noise = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    assert unpack_photo(pack_photo(noise)).shape == noise.shape
