import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

import detexplain as dx
from detexplain.data.dataset import TrueBox
from detexplain.data_checks.thin_classes import photos_by_class
from detexplain.data_checks.twins import TwinFinder
from detexplain.io.images import read_image
from scripts.check_twins import SHARED, TWINS, saved

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")


@pytest.fixture(scope="module")
def photos():
    """Those that scikit-image installs, so that nothing is downloaded."""
    return [
        read_image(getattr(samples, name)())
        for name in ("astronaut", "coffee", "chelsea", "camera", "coins", "rocket")
    ]


@pytest.mark.parametrize("shared", SHARED)
@pytest.mark.parametrize("kind", TWINS)
def test_twins_are_found_and_what_all_share_makes_none(photos, tmp_path, kind, shared):
    rng, marked = np.random.default_rng(0), SHARED[shared]
    held = [saved(marked(photo), tmp_path / f"{n}.jpg") for n, photo in enumerate(photos[:4])]
    others = [*(TWINS[kind](photo, rng) for photo in photos[:2]), *photos[4:]]
    search = TwinFinder(held).search(
        [saved(marked(p), tmp_path / f"t{n}.jpg") for n, p in enumerate(others)]
    )
    assert {image: twin.other for image, twin in search.twins.items()} == {0: 0, 1: 1}


def write(root, **splits):
    for split, files in splits.items():
        for part in ("images", "labels"):
            (root / part / split).mkdir(parents=True)
        for name, photo in files.items():
            Image.fromarray(photo).save(root / f"images/{split}/{name}.png")
            (root / f"labels/{split}/{name}.txt").write_text("0 0.5 0.5 0.5 0.5")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [thing]")
    return {"annotations": root / "data.yaml", "workers": 1}


def remembers(photos):
    """Finds the object only in these photos."""

    def detect(images):
        known = [any(np.array_equal(image, photo) for photo in photos) for image in images]
        return [
            ([np.tile(x.shape[1::-1], 2) * [0.25, 0.25, 0.75, 0.75]], [0.9 * k])
            for x, k in zip(images, known, strict=True)
        ]

    return dx.load_model(detect, names=["thing"])


@pytest.mark.parametrize("job", ["audit", "diagnose"])
def test_leaks_are_shown_scored_and_moved_and_no_file_of_the_users_changes(photos, tmp_path, job):
    val = {"a": photos[0], "b": photos[1], "c": photos[2], "d": photos[3]}
    train = {"x": photos[0][:, ::-1].copy(), "y": photos[4], "z": photos[1][20:, 30:].copy()}
    inputs = write(tmp_path / "data", val=val, train=train)
    (tmp_path / "data/images/train/broken.png").write_text("not an image")
    before = {path: path.read_bytes() for path in tmp_path.glob("data/**/*.*")}
    options = {"checks": "data"} if job == "audit" else {"explain": 0}
    run = getattr(dx, job)(remembers(photos[:2]), **inputs, **options, out=tmp_path / "run")
    first = run.summary["findings"][0]
    assert (first["kind"], first["severity"]) == ("leakage", "stop")
    assert first["figures"] == pytest.approx(
        {"share": 0.5, "images": 2, "ap50": 51 / 101, "ap50_without": 0}
    )
    assert [picture["image"] for picture in first["pictures"]] == [
        "a.png",
        "x.png",
        "b.png",
        "z.png",
    ]
    lists = [(run.path / f"split/{name}.txt").read_text().split() for name in ("train", "val")]
    assert [sorted(line[-5] for line in lines) for lines in lists] == [list("abnxyz"), list("cd")]
    assert any("twins of 1 image" in check["text"] for check in run.summary["checked"])
    assert {path: path.read_bytes() for path in tmp_path.glob("data/**/*.*")} == before

    for name in "xz":
        (tmp_path / f"data/images/train/{name}.png").unlink()
    run = getattr(dx, job)(remembers(photos[:2]), **inputs, **options, out=tmp_path / "run")
    assert "leakage" not in [finding["kind"] for finding in run.summary["findings"]]
    assert not [*run.path.glob("split/*"), *run.path.glob("evidence/twins*")]


def test_a_fixed_camera_is_told_from_a_copy(photos, tmp_path):
    def frame(number):
        scene = photos[0].copy()
        scene[150:400, 100 * number : 100 * number + 150] = photos[1 + number][:250, :150]
        return scene

    inputs = write(tmp_path, val={"a": frame(0), "b": frame(1)}, train={"c": frame(2)})
    run = dx.audit(remembers([]), **inputs, checks="data", out=tmp_path / "run")
    assert "a fixed camera" in run.summary["findings"][0]["text"]
    assert "Split by video" in run.summary["findings"][0]["action"]


def test_a_class_that_is_thin_only_in_a_sample_is_not_sent_out_for_photos(photos, tmp_path):
    inputs = write(tmp_path, val=dict(zip("abcd", photos, strict=False)), train={})

    def action(**chosen):
        run = dx.audit(remembers(photos), **inputs, **chosen, checks="data", out=tmp_path / "run")
        return next(f["action"] for f in run.summary["findings"] if f["kind"] == "thin-class")

    assert action(limit=2).startswith("Run the split's other 2 images")
    assert action().startswith("Collect 20 or more")


def test_augmented_copies_are_one_photo():
    box = TrueBox((0, 0, 1, 1), "a", False)
    names = "one_jpg.rf.12ab.jpg", "one_jpg.rf.34cd.jpg", "two_jpg.rf.56ef.jpg"
    assert photos_by_class((name, [box, box]) for name in names) == {"a": 2}


def test_the_story_of_the_published_moths_data(optional_data, tmp_path):
    moths = optional_data("moths")
    run = dx.audit(
        moths / "models/published.onnx",
        annotations=moths / "data.yaml",
        checks="data",
        out=tmp_path,
        workers=1,
    )
    findings = {finding["kind"]: finding for finding in run.summary["findings"]}
    thin = findings["thin-class"]
    assert (thin["severity"], thin["classes"]) == ("warn", ["Asian Corn Borer Larvae"])
    assert "1 validation box, and 8 training photos, yet it counts for 25% of AP" in thin["text"]
    # The model is int8. Its one box has an AP of a third on CPUs with VNNI, and of 1 on the rest.
    ap50, without = thin["figures"]["ap50"], thin["figures"]["ap50_without"]
    assert without == pytest.approx(0.935, abs=0.005)
    assert round(4 * ap50 - 3 * without, 2) in (0.33, 1)
    assert f"{100 * ap50:.1f} with it and {100 * without:.1f} without" in thin["text"]
    assert (findings["no-backgrounds"]["severity"], findings["leakage"]["severity"]) == (
        "warn",
        "note",
    )
