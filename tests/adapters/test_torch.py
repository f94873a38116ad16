import json

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.images import read_image, sample_photo
from tests import toys
from tests.adapters.contract import check_contract

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
PHOTO = read_image(sample_photo())
DETR = "facebook/detr-resnet-50"


def own_detections(module, processor, image, threshold):
    with torch.no_grad():
        outputs = module.eval()(**processor(image, return_tensors="pt"))
    [found] = processor.post_process_object_detection(outputs, threshold, [image.shape[:2]])
    order = found["scores"].argsort(descending=True)
    return {key: values[order].numpy() for key, values in found.items()}


@pytest.mark.parametrize("image", [PHOTO, PHOTO[100:333]], ids=["tall", "wide"])
def test_detr_agrees_with_transformers_on_both_engines(hub, detr, image):
    wrapped = hub(DETR, size=256)
    size = {"shortest_edge": 256, "longest_edge": 427}
    processor = transformers.AutoImageProcessor.from_pretrained(DETR, size=size)
    module = transformers.AutoModelForObjectDetection.from_pretrained(DETR)
    theirs = own_detections(module, processor, image, 0.3)
    for model in (wrapped, detr):
        ours = model.detect(image)
        assert ours.labels == [module.config.id2label[index] for index in theirs["labels"]]
        # Pillow and torchvision round a few resized pixels differently.
        np.testing.assert_allclose(ours.confidence, theirs["scores"], atol=0.01)
        np.testing.assert_allclose(ours.xyxy, theirs["boxes"], atol=0.5)
    a, b = (model.propose(detr.prepare(image).pixels[None])[0] for model in (wrapped, detr))
    np.testing.assert_allclose(a.objectness, b.objectness, atol=1e-3)
    np.testing.assert_allclose(a.xyxy, b.xyxy, atol=0.05)


def test_transformers_detr_keeps_the_contract(hub):
    check_contract(hub(DETR, size=256), PHOTO)


def test_a_folder_with_sigmoid_logits_agrees_with_its_own_post_processing(tmp_path):
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        depths=[1] * 4, hidden_sizes=[16, 32, 64, 128], embedding_size=16, out_indices=[2, 3, 4]
    )
    sizes = {
        "encoder_in_channels": [32, 64, 128],
        "decoder_layers": 1,
        "num_queries": 20,
        "num_labels": 3,
    }
    module = transformers.RTDetrForObjectDetection(
        transformers.RTDetrConfig(backbone_config=backbone, **sizes)
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 64, "width": 96})
    module.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    image = np.array(Image.fromarray(PHOTO).resize((96, 64)))
    ours, theirs = (
        dx.load_model(tmp_path).detect(image, threshold=0),
        own_detections(module, processor, image, 0),
    )
    assert ours.labels[0] == f"LABEL_{theirs['labels'][0]}"
    assert ours.confidence[0] == pytest.approx(theirs["scores"][0], abs=1e-4)
    assert ours.xyxy[0] == pytest.approx(theirs["boxes"][0], abs=0.01)


def own_probabilities(name, image):
    if name.startswith("timm/"):
        timm = pytest.importorskip("timm")
        module = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        tensor = timm.data.create_transform(**timm.data.resolve_model_data_config(module))(
            Image.fromarray(image)
        )
        return module(tensor[None])[0].softmax(0)
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(image, return_tensors="pt")
    return (
        transformers.AutoModelForImageClassification.from_pretrained(name)(**inputs)
        .logits[0]
        .softmax(0)
    )


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "microsoft/resnet-50"])
def test_a_hub_resnet_agrees_with_its_own_librarys_top_five(hub, name):
    model = hub(name)
    with torch.no_grad():
        best = own_probabilities(name, PHOTO).topk(5)
    found = model.detect(PHOTO)
    assert found.labels == [model.labels[index] for index in best.indices]
    np.testing.assert_allclose(found.confidence, best.values, atol=0.01)
    check_contract(model, PHOTO)


def test_a_resnets_map_sits_on_the_animal(hub, photo, annotations):
    entries = json.loads(annotations.read_text())["annotations"]
    [(x, y, width, height)] = [
        e["bbox"]
        for e in entries
        if (e["image_id"], e["category_id"]) == (519208, 22) and e["area"] > 3000
    ]
    [one] = dx.explain(
        hub("timm/resnet18.a1_in1k"), photo(519208), method="hsic", grid=5, budget=120
    )
    assert "elephant" in one.target.label or "tusker" in one.target.label
    assert toys.inside(toys.peak(one), (x, y, x + width, y + height))


def test_a_torchvision_detector_agrees_with_itself_and_keeps_its_mode():
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    module = detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, detections_per_img=5
    )
    tensor = torch.tensor(PHOTO).permute(2, 0, 1) / 255
    image = PHOTO[::2, ::2]
    for layer in module.modules():
        layer.momentum = 1.0
    with torch.no_grad():  # settles the batch norms, or the random features would vanish
        module.head(
            list(module.backbone(module.transform([tensor, tensor.flip(1)])[0].tensors).values())
        )
    model = dx.load_model(module, names=["none", "a", "b"])
    ours = model.detect(image)
    assert module.training
    [theirs] = module.eval()([tensor[:, ::2, ::2]])
    assert ours.labels == [model.labels[index] for index in theirs["labels"]]
    np.testing.assert_allclose(ours.xyxy, theirs["boxes"].detach(), atol=0.01)
    check_contract(model, image)


def test_any_module_is_read_by_its_layout():
    module = torch.nn.Sequential(
        torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Softmax(1)
    )
    model = dx.load_model(module, layout="classifier-0-1", size=32, names=["red", "green", "blue"])
    assert model.detect(toys.squares()).labels[0] == "blue"
    check_contract(model, toys.squares())
