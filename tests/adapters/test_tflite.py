"""TFLite files from TensorFlow's converter, against what its interpreter returns."""

import json
import zipfile

import cv2
import numpy as np
import pytest

import detexplain as dx
from detexplain.io.images import read_image
from tests import toys
from tests.adapters.contract import check_contract

tf = pytest.importorskip("tensorflow")
litert = pytest.importorskip("ai_edge_litert.interpreter")


def convert(path, function, side, calibration=None, integer=tf.int8):
    traced = tf.function(function).get_concrete_function(tf.TensorSpec([1, side, side, 3]))
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [convert_variables_to_constants_v2(traced)]
    )
    converter.allow_custom_ops = True
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([one[None]] for one in calibration)
        converter.inference_input_type = converter.inference_output_type = integer
    path.write_bytes(converter.convert())
    return path


def interpret(path, values):
    runtime = litert.Interpreter(str(path))
    runtime.allocate_tensors()
    [entry] = runtime.get_input_details()
    scale, zero = entry["quantization"]
    runtime.set_tensor(
        entry["index"],
        (np.rint(values / scale + zero) if scale else values).astype(entry["dtype"])[None],
    )
    runtime.invoke()
    return [
        (runtime.get_tensor(one["index"])[0].astype("f") - one["quantization"][1])
        * (one["quantization"][0] or 1)
        for one in runtime.get_output_details()
    ]


@pytest.mark.parametrize("quantised", [False, True], ids=["float", "int8"])
def test_a_real_network_in_ultralytics_form_gives_the_interpreters_results(
    fastest, photo, tmp_path, quantised
):
    network = fastest.to_keras()

    def export(images):
        rows = network(images)
        boxes = tf.clip_by_value(rows[..., :4] / 320, 0, 1)
        rows = tf.concat([boxes, rows[..., 4:5] * rows[..., 5:]], -1)
        return tf.transpose(tf.pad(rows, [(0, 0), (0, 600), (0, 0)]), (0, 2, 1))

    images = [cv2.resize(read_image(photo(n)), (320, 320)) for n in (214753, 5001, 139, 519208)]
    calibration = np.float32(images) / 255 if quantised else None
    path = convert(tmp_path / "a.tflite", export, 320, calibration)
    with zipfile.ZipFile(path, "a") as archive:
        metadata = {"task": "detect", "names": dict(enumerate(fastest.labels)), "imgsz": [320, 320]}
        archive.writestr("metadata.json", json.dumps(metadata))
    model = dx.load_model(path)
    assert "layout yolov8, letterbox to 320x320" in str(model)
    [rows] = interpret(path, np.float32(images[0]) / 255)
    found = model.detect(images[0])[0]
    assert found.label == fastest.detect(images[0]).labels[0]
    assert found.confidence == pytest.approx(rows[4:].max(), abs=1e-6)
    best = rows[:, rows[4 + fastest.labels.index(found.label)] == rows[4:].max()]  # int8 makes ties
    boxes = 320 * np.vstack([best[:2] - best[2:4] / 2, best[:2] + best[2:4] / 2]).clip(0, 1)
    assert np.abs(boxes.T - found.xyxy).max(axis=1).min() < 0.01
    check_contract(model, read_image(photo(214753)))


def test_the_detection_post_processing_operation(toy, tmp_path):
    network = toy.to_keras()
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2}
    signature = 'name: "TFLite_Detection_PostProcess" ' + " ".join(
        f'attr {{ key: "{key}" value {{ {value} }} }}'
        for key, value in {
            **{key: f"i: {value}" for key, value in options.items()},
            **dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), "f: 1"),
            "use_regular_nms": "b: false",
            "nms_score_threshold": "f: 0.01",
            "nms_iou_threshold": "f: 0.5",
        }.items()
    )

    # As the Object Detection API writes it: the converter puts its own operation in this place.
    @tf.function(experimental_implements=signature)
    def post_process(boxes, scores, anchors):
        return tuple(
            tf.constant(0.0, name=name) for name in ("boxes", "scores", "classes", "count")
        )

    def export(images):
        rows = network((images + 1) / 2)
        boxes = tf.concat([rows[..., 1::-1] / 112, tf.math.log(rows[..., 3:1:-1] / 112)], -1)
        scores = tf.pad(rows[..., 4:5] * rows[..., 5:], [(0, 0), (0, 0), (1, 0)])
        return post_process(boxes, scores, tf.constant([[0.0, 0, 1, 1]] * 49))[::-1]

    module = tf.Module()
    module.weights = [variable.value for variable in network.weights]
    traced = tf.function(export).get_concrete_function(tf.TensorSpec([1, 112, 112, 3]))
    tf.saved_model.save(module, str(tmp_path), traced)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path))
    (path := tmp_path / "ssd.tflite").write_bytes(converter.convert())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labelmap.txt", "???\r\nred\r\ngreen\r\n")
    with pytest.warns(dx.Notice, match="from -1 to 1"):
        model = dx.load_model(path)
    image = toys.squares((1, 2, "red"), (5, 4, "green"))
    ours, theirs = model.detect(image), toy.detect(image)
    assert sorted(ours.labels) == ["green", "red"]
    for target in theirs:
        assert ours.xyxy[ours.labels.index(target.label)] == pytest.approx(target.xyxy, abs=0.01)
    check_contract(model, image)


def test_a_quantised_classifier_gets_pixels_as_they_are(tmp_path):
    calibration = np.float32([np.full((8, 8, 3), value) for value in (-1, 1)])
    path = convert(
        tmp_path / "a.tflite",
        lambda x: tf.reduce_mean(x, (1, 2)) / 2 + 0.5,
        8,
        calibration,
        tf.uint8,
    )
    found = dx.load_model(path).detect(np.full((9, 9, 3), (51, 204, 102), np.uint8))
    assert found.labels == ["1", "2", "0"]
    assert found.confidence == pytest.approx([0.8, 0.4, 0.2], abs=0.01)


def test_a_damaged_file_is_one_message(tmp_path):
    (tmp_path / "a.tflite").write_text("<html>")
    with pytest.raises(dx.InputError, match=r"Can't load .* on LiteRT"):
        dx.load_model(tmp_path / "a.tflite")
