"""ONNX Runtime's habits that would change a result or spoil a command's output."""

import json
import platform
import shutil
import subprocess
import sys

import pytest

from detexplain.adapters import onnx_session
from detexplain.adapters.onnx_session import OnnxSession

# A quantised convolution whose pairs of products overflow 16 bits. It prints the result.
CONVOLUTION = """
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from detexplain.adapters import onnx_session

constants = {
    "weights": np.full((16, 16, 1, 1), 127, np.int8), "one": np.float32(1),
    "step": np.float32(4064), "zero": np.uint8(0), "signed_zero": np.int8(0),
}
nodes = [
    helper.make_node("DequantizeLinear", ["x", "one", "zero"], ["values"]),
    helper.make_node("DequantizeLinear", ["weights", "one", "signed_zero"], ["kernel"]),
    helper.make_node("Conv", ["values", "kernel"], ["sums"]),
    helper.make_node("QuantizeLinear", ["sums", "step", "zero"], ["y"]),
]
x, y = (helper.make_tensor_value_info(name, TensorProto.UINT8, [1, 16, 4, 4]) for name in "xy")
tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
graph = helper.make_graph(nodes, "convolution", [x], [y], tensors)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
session = onnx_session.OnnxSession(model.SerializeToString())
[result] = session.run(x=np.full((1, 16, 4, 4), 224, np.uint8))
print(onnx_session.int8_sums_overflow(), result.max())
"""
RIGHT = str(16 * 224 * 127 // 4064)


def test_int8_sums_are_exact_on_a_cpu_without_vnni():
    emulator = shutil.which("qemu-x86_64")
    if not emulator or platform.machine() != "x86_64":
        pytest.skip("an older CPU is emulated by qemu-x86_64, from Debian's qemu-user")
    command = [emulator, "-cpu", "Haswell", sys.executable, "-c", CONVOLUTION]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["True", RIGHT], done.stderr[-2000:]


def test_a_graph_that_the_exact_mode_refuses_still_runs(monkeypatch, capsys):
    start = OnnxSession._new_runtime

    def refuse_exact(session, graph, **options):
        if options["exact_int8"]:
            raise RuntimeError
        return start(session, graph, **options)

    monkeypatch.setattr(OnnxSession, "_new_runtime", refuse_exact)
    monkeypatch.setattr(onnx_session, "int8_sums_overflow", lambda: True)
    exec(CONVOLUTION, {})
    assert capsys.readouterr().out.split() == ["True", RIGHT]


def test_what_a_library_prints_stays_out_of_the_json(toy_weights, dataset):
    noisy = """
import os, sys, onnxruntime
from detexplain.cli import main
start = onnxruntime.InferenceSession
def noisy(*arguments, **options):
    print("EP Error")
    os.write(1, b"native noise")
    return start(*arguments, **options)
onnxruntime.InferenceSession = noisy
main(sys.argv[1:])
"""
    command = ["detect", dataset["images"] / "2.png", "--model", toy_weights, "--json"]
    done = subprocess.run([sys.executable, "-c", noisy, *command], capture_output=True, text=True)
    assert [box["label"] for box in json.loads(done.stdout)] == ["red"]
    assert ["EP Error" in done.stderr, "native noise" in done.stderr] == [True, True]
