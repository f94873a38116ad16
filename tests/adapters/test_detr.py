import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

from detexplain.core.images import read_image

PHOTO = read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))


def test_it_finds_the_person_and_runs_in_batches(detr):
    assert detr.detect(PHOTO, threshold=0.9).labels[0] == "person"
    pixels = detr.prepare(PHOTO).pixels
    batched = detr.propose(np.stack([pixels[::-1], pixels]))[1]
    np.testing.assert_allclose(batched.xyxy, detr.propose(pixels[None])[0].xyxy, atol=0.01)


@pytest.mark.parametrize("image", [PHOTO, PHOTO[100:333]], ids=["tall", "wide"])
def test_it_agrees_with_transformers(detr, image):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    name, size = "facebook/detr-resnet-50", {"shortest_edge": 256, "longest_edge": 427}
    processor = transformers.AutoImageProcessor.from_pretrained(name, size=size)
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)
    with torch.no_grad():
        outputs = model(**processor(image, return_tensors="pt"))
    [theirs] = processor.post_process_object_detection(outputs, 0.05, [image.shape[:2]])
    order = theirs["scores"].argsort(descending=True)
    ours = detr.detect(image, threshold=0.05)
    assert ours.labels == [model.config.id2label[int(index)] for index in theirs["labels"][order]]
    np.testing.assert_allclose(ours.confidence, theirs["scores"][order], atol=1e-3)
    np.testing.assert_allclose(ours.xyxy, theirs["boxes"][order], atol=0.1)
