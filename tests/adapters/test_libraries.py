"""Our input tensor and our detections against each library's own, family by family."""

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.images import read_image, sample_photo
from tests.probe.devices import on_device

torch = pytest.importorskip("torch")
tr = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")
pytestmark = pytest.mark.filterwarnings("ignore")

PHOTO = read_image(sample_photo())
IMAGES = PHOTO[40:377], PHOTO[:, 130:421]  # not the shapes that loading checks
SMALL = {
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "hidden_size": 16,
    "intermediate_size": 16,
}
PROMPTS = ["a flag", "a face"]


def settled(module, side):
    """With batch norms fitted to the photo, or the random features would vanish."""
    images = (
        torch.tensor(np.array([PHOTO[:side, :side], PHOTO[-side:, -side:]])).permute(0, 3, 1, 2)
        / 128
        - 1
    )
    for layer in module.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(images)
    return module.eval()


def hf_classifier(family, config, **processing):
    module = getattr(tr, f"{family}ForImageClassification")(
        getattr(tr, f"{family}Config")(num_labels=5, **config)
    )
    name = "ConvNext" if family == "ResNet" else family
    processor = getattr(tr, f"{name}ImageProcessor")(**processing)

    def own(image):
        scores = module.eval()(**processor(image, return_tensors="pt")).logits[0].softmax(0)
        return {"scores": scores, "labels": torch.arange(5)}

    return (module, processor), module, own


def hf_detector(family, **processing):
    stages = [2, 3, 4] if family in ("RTDetr", "DeformableDetr") else [4]
    backbone = (tr.RTDetrResNetConfig if family == "RTDetr" else tr.ResNetConfig)(
        depths=[1] * 4, hidden_sizes=[16, 32, 64, 128], embedding_size=16, out_indices=stages
    )
    options = {"encoder_in_channels": [32, 64, 128]} if family == "RTDetr" else {"d_model": 32}
    config = getattr(tr, f"{family}Config")(
        backbone_config=backbone,
        encoder_layers=1,
        decoder_layers=2,
        num_queries=420 if family == "RTDetr" else 40,  # it would choose among more by near-ties
        num_labels=3,
        **options,
    )
    module = getattr(tr, f"{family}ForObjectDetection")(config).eval()
    for name, parameter in module.named_parameters():
        if any(part in name for part in ("query_position", "bbox", "class_labels", "class_embed")):
            # Scaled to the width, or a wide head would magnify the rounding of a resized pixel.
            torch.nn.init.normal_(parameter, std=0.1 * (32 / config.d_model) ** 0.5)
    processor = getattr(tr, f"{family}ImageProcessor")(**processing)

    def own(image):
        outputs = module(**processor(image, return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0, [image.shape[:2]])[0]

    return (module, processor), module, own


def torchvision_classifier(name, paired=False):
    module = settled(torchvision.models.get_model(name, num_classes=5), 96)
    transforms = torchvision.models.get_model_weights(name).DEFAULT.transforms()

    def own(image):
        scores = module(transforms(Image.fromarray(image))[None])[0].softmax(0)
        return {"scores": scores, "labels": torch.arange(5)}

    return (module, transforms) if paired else module, module, own


def ssdlite():
    module = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=3
    )
    settled(module, 320)
    return (
        module,
        module.backbone,
        lambda image: module([torch.tensor(image).permute(2, 0, 1) / 255])[0],
    )


def timm_squash():
    timm = pytest.importorskip("timm")
    module = settled(timm.create_model("resnet10t", num_classes=5), 96)
    module.pretrained_cfg |= {"crop_mode": "squash"}
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))

    def own(image):
        return {
            "scores": module(transform(Image.fromarray(image))[None])[0].softmax(0),
            "labels": torch.arange(5),
        }

    return module, module, own


PADDED = {
    "size": {"max_height": 160, "max_width": 160},
    "do_pad": True,
    "pad_size": {"height": 160, "width": 160},
}
SHORTER = {"size": {"shortest_edge": 128, "longest_edge": 200}}
FAMILIES = {
    "DETR, padded": lambda: hf_detector("Detr", **PADDED),
    "Conditional DETR": lambda: hf_detector("ConditionalDetr", **SHORTER),
    "Deformable DETR, padded": lambda: hf_detector("DeformableDetr", **PADDED),
    "RT-DETR": lambda: hf_detector("RTDetr", size={"height": 128, "width": 160}),
    "EfficientNet": lambda: hf_classifier(
        "EfficientNet", {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320}
    ),
    "DeiT": lambda: hf_classifier("DeiT", SMALL),
    "LeViT": lambda: hf_classifier("Levit", {"depths": [1, 1, 1]}),
    "PoolFormer": lambda: hf_classifier("PoolFormer", {"depths": [1] * 4, "hidden_sizes": [8] * 4}),
    "MobileViT": lambda: hf_classifier("MobileViT", {}, size={"shortest_edge": 288}),
    "ResNet": lambda: hf_classifier(
        "ResNet", {"depths": [1] * 4, "hidden_sizes": [16] * 4}, size={"shortest_edge": 224}
    ),
    "torchvision EfficientNet-B2": lambda: torchvision_classifier("efficientnet_b2"),
    "torchvision ShuffleNet": lambda: torchvision_classifier("shufflenet_v2_x1_5"),
    "torchvision, with its transforms": lambda: torchvision_classifier("mobilenet_v2", paired=True),
    "SSDlite": ssdlite,
    "timm, squashed": timm_squash,
}


def assert_own_results(model, network, own, image):
    """`network` is the module whose input is compared."""
    seen = []

    def keep(_, arguments, keywords):
        seen.append(dict(zip(["pixel_values"], arguments, strict=False)) | keywords)

    with network.register_forward_pre_hook(keep, with_kwargs=True), torch.no_grad():
        ours, theirs = model.detect(image, threshold=0, top=500), own(image)
    a, b = (inputs["pixel_values"] for inputs in seen)
    assert a.shape == b.shape
    assert (a - b).abs().mean() < 0.003 * b.std()
    if "pixel_mask" in seen[1] and not seen[1]["pixel_mask"].all():
        assert torch.equal(seen[0]["pixel_mask"], seen[1]["pixel_mask"])
    for row in theirs["scores"].argsort(descending=True)[:30]:
        same = np.equal(ours.labels, model.labels[theirs["labels"][row]])
        same &= np.abs(ours.confidence - theirs["scores"][row].item()) < 3e-3
        if "boxes" in theirs:
            same &= np.abs(ours.xyxy - theirs["boxes"][row].numpy()).max(axis=1) < 0.5
        assert same.any()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_input_and_the_detections_are_the_librarys_own(family):
    torch.manual_seed(0)
    source, network, own = FAMILIES[family]()
    model = dx.load_model(source)
    assert_own_results(model, network, own, IMAGES[0])
    assert_own_results(on_device(model), network, own, IMAGES[1])


def test_a_processor_that_cannot_be_followed_stops_the_load():
    (module, processor), *_ = hf_classifier("DeiT", SMALL)

    class Centring(type(processor)):
        def preprocess(self, *arguments, **keywords):
            values = super().preprocess(*arguments, **keywords)["pixel_values"]
            return {"pixel_values": values - values.mean()}

    with pytest.raises(dx.InputError, match="Can't reproduce what Centring does"):
        dx.load_model((module, Centring()))


def test_an_onnx_export_follows_the_configs_beside_it(tmp_path):
    torch.manual_seed(0)
    (module, processor), _, own = hf_detector("ConditionalDetr", **PADDED)
    module.config.id2label = dict(enumerate(["cat", "dog", "eel"]))
    module.config.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    class Export(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, pixel_values, pixel_mask):
            outputs = self.inner(pixel_values, pixel_mask)
            return outputs.logits, outputs.pred_boxes

    inputs = processor(IMAGES[0], return_tensors="pt")
    (path := tmp_path / "onnx" / "model.onnx").parent.mkdir()
    names = {
        "input_names": ["pixel_values", "pixel_mask"],
        "output_names": ["logits", "pred_boxes"],
    }
    torch.onnx.export(
        Export().eval(), (inputs.pixel_values, inputs.pixel_mask), path, dynamo=False, **names
    )
    ours, theirs = dx.load_model(path).detect(IMAGES[1], threshold=0, top=100), own(IMAGES[1])
    assert ours.labels[0] == module.config.id2label[theirs["labels"][0].item()]
    np.testing.assert_allclose(ours.confidence, theirs["scores"].detach(), atol=3e-3)
    assert np.abs(ours.xyxy - theirs["boxes"][0].detach().numpy()).max(axis=1).min() < 0.5


def test_torchvisions_inner_threshold_is_lowered_only_for_our_passes():
    torch.manual_seed(0)
    module, _, own = ssdlite()
    module.score_thresh = high = own(PHOTO)["scores"][5].item()
    assert dx.load_model(module).detect(PHOTO, threshold=0).confidence.min() < high
    assert module.score_thresh == high


def assert_own_prompted_boxes(model, module, processor, image, threshold):
    with torch.no_grad():
        outputs = module(**processor(text=[PROMPTS], images=image, return_tensors="pt"))
    [theirs] = processor.post_process_grounded_object_detection(
        outputs, threshold, [image.shape[:2]]
    )
    ours, order = (
        model.detect(image, threshold=threshold),
        theirs["scores"].argsort(descending=True),
    )
    assert ours.labels == [PROMPTS[index] for index in theirs["labels"][order]] != []
    np.testing.assert_allclose(ours.confidence, theirs["scores"][order], atol=3e-3)
    np.testing.assert_allclose(ours.xyxy, theirs["boxes"][order], atol=0.5)


def test_owl_vit_gives_transformers_own_boxes_and_encodes_its_prompts_once(hub, monkeypatch):
    name = "google/owlvit-base-patch32"
    model = hub(name, names="a flag, a face")
    module = tr.OwlViTForObjectDetection.from_pretrained(name)
    assert_own_prompted_boxes(
        model, module, processor := tr.AutoProcessor.from_pretrained(name), PHOTO, 0.1
    )
    monkeypatch.setattr(type(module.owlvit.text_model), "forward", None)
    [one] = dx.explain(model, PHOTO, top=1, method="hsic", grid=2, budget=4)
    assert np.ptp(one.scores) > 0.01
    with pytest.raises(dx.InputError, match="Give the prompts"):
        dx.load_model((module, processor))
    monkeypatch.undo()

    torch.manual_seed(0)
    vision = SMALL | {"image_size": 96, "patch_size": 32}
    module = tr.Owlv2ForObjectDetection(
        tr.Owlv2Config(text_config=SMALL, vision_config=vision, projection_dim=16)
    ).eval()
    for parameter in (*module.box_head.parameters(), *module.class_head.parameters()):
        torch.nn.init.normal_(parameter, std=0.1)
    processor = tr.Owlv2Processor(
        tr.Owlv2ImageProcessor(size={"height": 96, "width": 96}), processor.tokenizer
    )
    model = dx.load_model((module, processor), names=PROMPTS)
    assert_own_prompted_boxes(model, module, processor, PHOTO[:384], 0)


def test_a_folder_of_another_kind_or_with_pickles_gets_advice_that_fits(tmp_path):
    tr.Dinov2Config(architectures=["Dinov2Model"]).save_pretrained(tmp_path)
    with pytest.raises(dx.InputError, match=r"is a Dinov2Model.*write a function"):
        dx.load_model(tmp_path)
    tr.ViTConfig(architectures=["ViTForImageClassification"]).save_pretrained(tmp_path)
    with pytest.raises(dx.InputError, match="no safetensors weights"):
        dx.load_model(tmp_path)
