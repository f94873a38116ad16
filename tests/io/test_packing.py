import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from detexplain.io.packing import pack_map, unpack_map


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_any_map_comes_back_bit_for_bit(values):
    assert unpack_map(pack_map(values)).tobytes() == values.tobytes()
