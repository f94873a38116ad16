import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

import detexplain as dx
from detexplain.adapters import winograd
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.onnx_session import Session


@given(width=st.integers(1, 14), height=st.integers(1, 54), channels=st.sampled_from([3, 16]))
def test_it_equals_a_direct_convolution(width, height, channels):
    rng = np.random.default_rng(height)
    x, bias = rng.standard_normal((2, channels, height, width), "f"), rng.standard_normal(5, "f")
    kernel = rng.standard_normal((5, channels, 3, 3), "f") / (3 * channels**0.5)
    graph = Graph()
    y = winograd.convolve(graph, graph.input("x", x.shape), kernel, bias, (width, height))
    [found] = Session(graph.serialize([y])).run(x=x)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = [[correlate(image, one, "valid")[0] for one in kernel] for image in padded]
    np.testing.assert_allclose(found, expected + bias[:, None, None], atol=2e-5)


@pytest.mark.skipif(not winograd.suits_this_processor(), reason="not an x86-64 processor")
def test_yolov4_tiny_uses_it_unless_few_passes_are_wanted(data, tiny, photo):

    direct = dx.load_model(data / "models" / "yolov4-tiny")
    direct.few_passes = True
    kinds = [
        {n.op_type for n in onnx.load_from_string(m._session._graph).graph.node}
        for m in (tiny, direct)
    ]
    assert ["MatMul" in found for found in kinds] == [True, False]
    ours, theirs = (model.detect(photo(5001)) for model in (tiny, direct))
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=2e-3)
    np.testing.assert_allclose(ours.confidence, theirs.confidence, atol=1e-5)
