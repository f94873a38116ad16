import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import detexplain as dx
from detexplain.adapters.download import DownloadError
from tests import toys

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The test processes already keep the cores busy, so threads and default pools of workers would only
# get in each other's way. Tests of those ask for them.
for variable in ("DETEXPLAIN_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# `pytest -m quick` leaves out these files, and any test that needs real models or the hub.
SLOW_FILES = [
    "test_audit",
    "test_darknet_engines",
    "test_docs",
    "test_export",
    "test_field_page",
    "test_firefox",
    "test_first_finding",
    "test_focus_and_search",
    "test_known_models",
    "test_libraries",
    "test_live_page",
    "test_on_device",
    "test_onnx",
    "test_onnx_session",
    "test_privacy",
    "test_report",
    "test_scale",
    "test_scripts",
    "test_significance",
    "test_stored",
    "test_sweep",
    "test_tensorflow",
    "test_tflite",
    "test_torch",
    "test_torch_device",
    "test_ultralytics",
    "test_ultralytics_predictions",
    "test_verdicts",
]


def pytest_ignore_collect(collection_path, config):
    # Not even imported, since some load a framework.
    return (config.option.markexpr == "quick" and collection_path.stem in SLOW_FILES) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem not in SLOW_FILES and not {"data", "hub", "detr"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def data():
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("DETEXPLAIN_TEST_DATA", default))
    if not (path / "models").is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("no real models and COCO images: set DETEXPLAIN_TEST_DATA")
    return path


@pytest.fixture(scope="session")
def planted_moths(optional_data, tmp_path_factory):
    """A small network's card and validation set, with its cue planted."""

    @functools.cache
    def plant(name):
        folder = tmp_path_factory.mktemp(name)
        command = [sys.executable, optional_data("moths") / "plant.py", name, folder]
        subprocess.run(command, check=True)
        return folder

    return plant


@pytest.fixture(scope="session")
def stamp_audit(planted_moths, tmp_path_factory):
    """Copy it before you change it."""
    folder = planted_moths("stamp")
    places = {"annotations": folder / "data.yaml", "out": tmp_path_factory.mktemp("audit")}
    return dx.audit(folder / "model.toml", **places, limit=160, checks="surroundings", workers=1)


@pytest.fixture(scope="session")
def optional_data(data):
    """Finds what scripts/download_test_data.py doesn't fetch."""

    def find(name):
        if not (path := data / name).exists():
            needed = os.environ.get("CI") and not os.environ.get("DETEXPLAIN_PUBLIC_DATA_ONLY")
            (pytest.fail if needed else pytest.skip)(f"the test data has no {name}")
        return path

    return find


@pytest.fixture(scope="session")
def photo(data):
    return lambda number: data / "coco" / "val2017" / f"{number:012d}.jpg"


@pytest.fixture(scope="session")
def annotations(data):
    return data / "coco" / "annotations" / "instances_val2017.json"


@pytest.fixture(scope="session")
def fastest(data):
    return dx.load_model(data / "models" / "yolo-fastest-1.1")


@pytest.fixture(scope="session")
def tiny(data):
    return dx.load_model(data / "models" / "yolov4-tiny")


@pytest.fixture(scope="session")
def detr():
    try:
        return dx.load_model("detr-resnet-50", size=256)
    except DownloadError as error:
        pytest.skip(f"the hub can't be reached: {error}")


@pytest.fixture(scope="session")
def hub():
    """Loads a PyTorch model from the hub by name."""
    for module in ("torch", "transformers", "timm"):
        pytest.importorskip(module)

    @functools.cache
    def load(name, **options):
        try:
            pytest.importorskip("huggingface_hub").hf_hub_download(name, "config.json")
        except OSError as error:
            pytest.skip(f"the hub can't be reached: {error}")
        return dx.load_model(f"hf:{name}", **options)

    return load


@pytest.fixture(scope="session")
def toy_weights(tmp_path_factory):
    return toys.write_square_detector(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def toy(toy_weights):
    return dx.load_model(toy_weights)


@pytest.fixture
def dataset(tmp_path):
    """The keywords that name a small COCO dataset of squares."""
    return toys.write_dataset(tmp_path / "dataset", images=4)


@pytest.fixture
def cli(capsys):
    """Runs the command line, and gives its exit code, output and errors."""
    from detexplain.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def coco_ap(data, annotations):
    """A model's AP on the COCO images, by pycocotools alone."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def measure(model):
        truth = COCO(annotations)
        categories = sorted(truth.getCatIds())
        results = [
            {
                "image_id": number,
                "category_id": categories[model.labels.index(found.label)],
                "bbox": [
                    *found.xyxy[:2],
                    found.xyxy[2] - found.xyxy[0],
                    found.xyxy[3] - found.xyxy[1],
                ],
                "score": found.confidence,
            }
            for number, image in truth.imgs.items()
            for found in model.detect(
                data / "coco" / "val2017" / image["file_name"], threshold=0.005
            )
        ]
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return {"ap": evaluation.stats[0], "ap50": evaluation.stats[1]}

    return measure
