import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

import detexplain as dx
from detexplain.adapters import winograd
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.onnx_session import OnnxSession


@given(width=st.integers(1, 14), height=st.integers(1, 54), channels=st.sampled_from([3, 16]))
def test_it_equals_a_direct_convolution(width, height, channels):
    rng = np.random.default_rng(height)
    x, bias = rng.standard_normal((2, channels, height, width), "f"), rng.standard_normal(5, "f")
    kernel = rng.standard_normal((5, channels, 3, 3), "f") / (3 * channels**0.5)
    graph = Graph()
    y = winograd.convolve(graph, graph.input("x", x.shape), kernel, bias, (width, height))
    [found] = OnnxSession(graph.serialize([y])).run(x=x)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = [[correlate(image, one, "valid")[0] for one in kernel] for image in padded]
    np.testing.assert_allclose(found, expected + bias[:, None, None], atol=2e-5)


@pytest.mark.skipif(not winograd.suits_this_processor(), reason="not an x86-64 processor")
def test_yolov4_tiny_uses_it_unless_few_passes_are_wanted(data, photo, monkeypatch):
    calls, convolve, found = [], winograd.convolve, {}
    monkeypatch.setattr(winograd, "convolve", lambda *given: calls.append(1) or convolve(*given))
    for few in (True, False):
        model = dx.load_model(data / "models" / "yolov4-tiny", engine="onnxruntime")
        model.few_passes = few
        found[few] = model.detect(photo(5001))
        assert bool(calls) != few
    np.testing.assert_allclose(found[True].xyxy, found[False].xyxy, atol=2e-3)
    np.testing.assert_allclose(found[True].confidence, found[False].confidence, atol=1e-5)
