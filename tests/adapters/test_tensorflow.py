import numpy as np
import pytest

import detexplain as dx
from detexplain.adapters.engines import import_keras
from detexplain.io.images import read_image, sample_photo
from tests import toys
from tests.adapters.contract import check_contract

tf = pytest.importorskip("tensorflow")
keras = import_keras()
IMAGE = toys.squares((1, 2, "red"), (5, 4, "green"))


def assert_same_detections(model, toy):
    ours, theirs = model.detect(IMAGE), toy.detect(IMAGE)
    assert sorted(ours.labels) == ["green", "red"]
    for target in theirs:
        assert ours.xyxy[ours.labels.index(target.label)] == pytest.approx(target.xyxy, abs=0.01)
    check_contract(model, IMAGE, theirs[0])


def save_function(path, network, function, spec):
    module = tf.Module()
    module.weights = [variable.value for variable in network.weights]
    tf.saved_model.save(module, str(path), tf.function(function).get_concrete_function(spec))
    return path


def corners_y_first(rows):
    centres, half = rows[..., 1::-1] / 112, rows[..., 3:1:-1] / 224
    return tf.concat([centres - half, centres + half], -1)


def test_darknet_on_tensorflow_and_as_a_keras_model_or_file(toy, toy_weights, tmp_path):
    assert_same_detections(dx.load_model(toy_weights, engine="tensorflow"), toy)
    network = toy.to_keras()
    network.save(tmp_path / "a.keras")
    for source in (network, tmp_path / "a.keras"):
        assert_same_detections(dx.load_model(source, names=toy.labels), toy)


def test_the_yolov4_ports_saved_model(toy, tmp_path):
    network = toy.to_keras()

    def port(images):
        rows = network(images)
        scores = rows[..., 4:5] * rows[..., 5:]
        kept = tf.boolean_mask(
            tf.concat([corners_y_first(rows), scores], -1), tf.reduce_max(scores, -1) > 1e-3
        )
        return {"tf.concat_16": tf.reshape(kept, [tf.shape(images)[0], -1, 6])}

    path = save_function(tmp_path / "port", network, port, tf.TensorSpec([None, 112, 112, 3]))
    model = dx.load_model(path, names=toy.labels)
    assert "layout yolov4-tf" in str(model)
    assert_same_detections(model, toy)


@pytest.mark.parametrize("all_scores", [None, "background", "no background"])
def test_the_object_detection_apis_signature(toy, tmp_path, all_scores):
    network = toy.to_keras()

    def detect(images):
        rows = network(tf.image.resize(images, (112, 112)) / 255)
        scores = rows[..., 4:5] * rows[..., 5:]
        extra = {
            "detection_multiclass_scores": tf.pad(
                scores, [(0, 0), (0, 0), (int(all_scores == "background"), 0)]
            )
        }
        return (extra if all_scores else {}) | {
            "detection_boxes": corners_y_first(rows),
            "detection_scores": tf.reduce_max(scores, -1),
            "detection_classes": tf.cast(tf.argmax(scores, -1) + 1, tf.float32),
            "num_detections": tf.constant([49.0]),
        }

    save_function(
        tmp_path / "saved_model", network, detect, tf.TensorSpec([1, None, None, 3], tf.uint8)
    )
    names = tmp_path / "map.pbtxt"
    names.write_text(
        'item {\n id: 2\n name: \'green\'\n}\nitem { name: "/m/1" id: 1 display_name: "red" }'
    )
    model = dx.load_model(tmp_path, names=names)
    assert model.class_term == ("cosine" if all_scores else "one-hot")
    assert_same_detections(model, toy)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("mobilenet", "MobileNet"),
        ("resnet50", "ResNet50"),
        ("efficientnet", "EfficientNetB0"),
        ("vgg16", "VGG16"),
    ],
)
def test_the_papers_classifiers_each_get_their_own_preprocessing(module, name):
    """With random weights, so the check is on the very tensor that the network receives."""
    application = getattr(keras.applications, module)
    network = getattr(application, name)(weights=None, input_shape=(32, 32, 3), classes=5)
    predict = network.predict_on_batch
    model = dx.load_model(network)
    image = read_image(sample_photo())
    found = model.detect(image)
    expected = application.preprocess_input(model.prepare(image).pixels[None].astype("f"))
    np.testing.assert_allclose(model.tensor(model.prepare(image).pixels[None]), expected, atol=1e-4)
    assert found.confidence == pytest.approx(np.sort(predict(expected)[0])[::-1], abs=1e-5)
    assert dx.explain(model, image, method="hsic", budget=8)[0].saliency.shape == image.shape[:2]


def test_a_keras_classifier_keeps_the_contract():
    layers = keras.layers
    dense = layers.Dense(3, kernel_initializer=keras.initializers.Identity(30))
    network = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Rescaling(1 / 255),
            layers.GlobalAveragePooling2D(),
            dense,
        ],
        name="resnet50_mine",
    )
    model = dx.load_model(network, names=["red", "green", "blue"])
    assert model.detect(IMAGE).labels[0] == "blue"
    check_contract(model, IMAGE)


def test_code_in_a_keras_file_is_not_run(tmp_path):
    keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Lambda(lambda x: x[:, 0, 0])]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(dx.InputError, match="Lambda layers, load it yourself"):
        dx.load_model(tmp_path / "a.keras")


def test_one_sigmoid_unit_is_one_class_or_the_second_of_two():
    dense = keras.layers.Dense(1, "sigmoid", kernel_initializer=keras.initializers.Constant(1))
    layers = keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D(), dense
    network, image = keras.Sequential([keras.Input((32, 32, 3)), *layers]), IMAGE * 0 + 85
    expected = 1 / (1 + np.exp(-1))
    assert dx.load_model(network).detect(image).confidence == pytest.approx([expected])
    found = dx.load_model(network, names=["cat", "dog"]).detect(image)
    assert list(found.labels) == ["dog", "cat"]
    assert found.confidence == pytest.approx([expected, 1 - expected], abs=1e-5)
