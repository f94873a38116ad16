"""The COCO images' labels, written in each format by supervision or globox."""

import json

import numpy as np
import pytest

import detexplain as dx
from detexplain.data.load import load_dataset
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import average_precision

sv = pytest.importorskip("supervision")
globox = pytest.importorskip("globox")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def coco(data, annotations, tmp_path_factory):
    """Without crowds, which most formats can't hold."""
    content = json.loads(annotations.read_text())
    content["annotations"] = [one for one in content["annotations"] if not one["iscrowd"]]
    (path := tmp_path_factory.mktemp("coco") / "instances.json").write_text(json.dumps(content))
    return data / "coco" / "val2017", path


@pytest.fixture(scope="module")
def score(fastest, coco):
    found = {
        p.name: fastest.detect(p, threshold=0.005).table(fastest.labels) for p in coco[0].iterdir()
    }

    def figures(dataset):
        labels = dataset.match_labels(fastest.labels, {})
        images = [(s.renamed(labels).truth, found[s.path.name]) for s in dataset.samples]
        images = [ScoredImage(truth, boxes, fastest.labels) for truth, boxes in images]
        kinds = [error.kind for image in images for error in find_errors(image.above(0.3))]
        counts = np.unique(kinds, return_counts=True)[1]
        return len(images), dataset.account.boxes, average_precision(images), counts

    return figures


def write(name, coco, out):
    images, path = coco
    if name.startswith("supervision"):
        dataset = sv.DetectionDataset.from_coco(str(images), str(path), force_masks=False)
        if name == "supervision YOLO":
            dataset.as_yolo(None, str(out / "labels"), str(out / "data.yaml"))
        elif name == "supervision VOC":
            dataset.as_pascal_voc(None, str(out))
        elif name == "supervision COCO":
            dataset.as_coco(None, str(out / "_annotations.coco.json"))
        return dataset if name == "supervision" else out
    boxes = globox.AnnotationSet.from_coco(path)
    match name:
        case "globox CVAT":
            boxes.save_cvat(out / "annotations.xml")
        case "globox LabelMe":
            boxes.save_labelme(out)
        case "globox VOC":
            boxes.save_pascal_voc(out)
        case "globox Open Images":
            boxes.save_openimage(out / "boxes.csv")
    return out


@pytest.mark.parametrize(
    "name",
    [
        *(f"supervision{suffix}" for suffix in ("", " YOLO", " VOC", " COCO")),
        *(f"globox {suffix}" for suffix in ("CVAT", "LabelMe", "VOC", "Open Images")),
    ],
)
def test_each_gives_the_coco_forms_figures(coco, score, tmp_path, name):
    images = None if name == "supervision" else coco[0]
    ours, theirs = (
        score(load_dataset(images, write(name, coco, tmp_path))),
        score(load_dataset(*coco)),
    )
    whole_pixels = name in ("supervision VOC", "supervision YOLO")
    assert ours[:2] == theirs[:2] == (156, 1388)
    assert ours[2] == pytest.approx(theirs[2], abs=0.01 if whole_pixels else 1e-4)
    np.testing.assert_allclose(ours[3], theirs[3], atol=6 if whole_pixels else 0)


def test_a_detection_dataset_is_diagnosed(toy, dataset, tmp_path):
    given = sv.DetectionDataset.from_coco(str(dataset["images"]), str(dataset["annotations"]))
    assert dx.diagnose(toy, annotations=given, out=tmp_path / "run", explain=0, workers=1).summary[
        "ap"
    ] == pytest.approx(1)
