import os
import sys
from pathlib import Path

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
    assert first["figures"] == {"share": 0.5, "images": 2, "ap50": None, "ap50_without": None}
    assert [picture["image"] for picture in first["pictures"]] == [
        "a.png",
        "x.png",
        "b.png",
        "z.png",
    ]
    lists = [(run.path / f"split/{name}.txt").read_text().split() for name in ("train", "val")]
    assert [sorted(line[-5] for line in lines) for lines in lists] == [list("abnxyz"), list("cd")]
    assert any("near-duplicates of 1 image" in check["text"] for check in run.summary["checked"])
    assert {path: path.read_bytes() for path in tmp_path.glob("data/**/*.*")} == before

    for name in "xz":
        (tmp_path / f"data/images/train/{name}.png").unlink()
    run = getattr(dx, job)(remembers(photos[:2]), **inputs, **options, out=tmp_path / "run")
    assert "leakage" not in [finding["kind"] for finding in run.summary["findings"]]
    assert not list(run.path.glob("evidence/twins*"))
    assert [(run.path / f"split/{n}.txt").read_text().split() for n in ("train", "val")] == lists


@pytest.fixture
def leaky(photos, tmp_path):
    """An audit's keywords for four validation photos, of which "a" is in training too."""
    val = dict(zip("abcd", photos, strict=False))
    inputs = write(tmp_path / "data", val=val, train={"x": photos[0], "y": photos[4]})
    return inputs | {"model": remembers(photos), "checks": "data", "out": tmp_path / "run"}


def listed(folder, split):
    return sorted(Path(line).stem for line in (folder / f"{split}.txt").read_text().splitlines())


def test_lists_that_a_dataset_is_read_from_are_never_changed(leaky, photos, tmp_path):
    split = dx.audit(**leaky).path / "split"
    before = {path: path.read_bytes() for path in split.iterdir()}
    leaky["annotations"].write_text(
        f"train: {split}/train.txt\nval: {split}/val.txt\nnames: [thing]"
    )
    summary = dx.audit(**leaky).summary
    assert (summary["images"], summary["twins"]) == (3, [])
    Image.fromarray(photos[4]).save(tmp_path / "data/images/val/b.png")  # a new leak
    action = dx.audit(**leaky).summary["findings"][0]["action"]
    assert "split-2/train.txt" in action
    assert listed(tmp_path / "run/split-2", "val") == ["c", "d"]
    assert {path: path.read_bytes() for path in split.iterdir()} == before


def test_outdated_lists_are_kept_beside_the_new_ones(leaky, photos, tmp_path):
    split = dx.audit(**leaky).path / "split"
    Image.fromarray(photos[4]).save(tmp_path / "data/images/val/b.png")
    with pytest.warns(dx.Notice, match="The last ones are in"):
        dx.audit(**leaky)
    [earlier] = split.glob("earlier-*")
    assert (listed(earlier, "val"), listed(split, "val")) == (["b", "c", "d"], ["c", "d"])


@pytest.mark.parametrize("seed", range(3))
def test_the_whole_split_is_checked_and_listed_whatever_the_limit(leaky, seed):
    run = dx.audit(**leaky, limit=1, seed=seed)
    assert [twin["file"] for twin in run.summary["twins"]] == ["a.png"]
    assert listed(run.path / "split", "val") == ["b", "c", "d"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_files_that_no_list_can_name_are_named_in_the_finding(leaky, tmp_path):
    for old, new in (("b", os.fsdecode(b"caf\xe9")), ("c", "two\nlines")):
        for path in list(tmp_path.glob(f"data/*/val/{old}.*")):
            path.rename(path.with_stem(new))
    run = dx.audit(**leaky)
    assert listed(run.path / "split", "val") == ["d"]
    [action] = [f["action"] for f in run.summary["findings"] if f["kind"] == "leakage"]
    assert ["'caf\\udce9.png'" in action, "'two\\nlines.png'" in action] == [True, True]


@pytest.mark.parametrize("with_images", [False, True])
@pytest.mark.parametrize("missing", ["gone.txt", "[images/val, gone.txt]", "../run/split/val.txt"])
def test_a_list_that_is_not_there_is_refused(leaky, tmp_path, missing, with_images):
    (tmp_path / "data/val.txt").write_text("images/val/a.png")
    leaky["annotations"].write_text(f"train: images/train\nval: {missing}\nnames: [thing]")
    with pytest.raises(dx.InputError, match=r"lists its val images in .*txt, which is not there"):
        dx.audit(**leaky, images=tmp_path / "data/images" if with_images else None)


def test_a_missing_training_list_is_named_and_nothing_is_passed(leaky):
    leaky["annotations"].write_text("train: gone.txt\nval: images/val\nnames: [thing]")
    [check] = [c for c in dx.audit(**leaky).summary["checked"] if c["check"] == "leakage"]
    assert check["status"] == "not tested"
    assert "gone.txt, which is not there" in check["text"]


def textures(count):
    """Unrelated pictures, each with enough detail to be matched."""
    noise = np.random.default_rng(0).integers(0, 256, (count, 16, 16, 3), np.uint8)
    return [np.asarray(Image.fromarray(one).resize((160, 160), Image.BICUBIC)) for one in noise]


def test_the_score_without_the_leaked_images_is_told_where_enough_are_left(tmp_path):
    photos = textures(20)
    inputs = write(tmp_path, val=dict(enumerate(photos)), train=dict(enumerate(photos[:10], 50)))
    first = dx.audit(remembers(photos[:10]), **inputs, checks="data", out=tmp_path / "run").summary[
        "findings"
    ][0]
    assert first["figures"] == pytest.approx(
        {"share": 0.5, "images": 10, "ap50": 51 / 101, "ap50_without": 0}
    )


def test_equal_files_are_found_whatever_their_shape(photos, tmp_path):
    strips = {n: np.asarray(Image.fromarray(p).resize((1200, 100))) for n, p in enumerate(photos)}
    run = dx.audit(
        remembers([]),
        **write(tmp_path, val=strips, train=strips),
        checks="data",
        out=tmp_path / "run",
    )
    assert len(run.summary["twins"]) == len(strips)


def test_training_images_that_cannot_be_read_pass_nothing(photos, tmp_path):
    inputs = write(tmp_path, val={"a": photos[0], "b": photos[1]}, train={"x": photos[0]})
    (tmp_path / "images/train/x.png").write_text("not an image")
    checked = dx.audit(remembers([]), **inputs, checks="data", out=tmp_path / "run").summary[
        "checked"
    ]
    assert [check["status"] for check in checked if check["check"] == "leakage"] == ["not tested"]


def test_no_split_is_advised_that_would_lose_a_class(tmp_path):
    photos = textures(20)
    inputs = write(tmp_path, val=dict(enumerate(photos)), train=dict(enumerate(photos[:5], 50)))
    inputs["annotations"].write_text("train: images/train\nval: images/val\nnames: [thing, rare]")
    for number in range(5):
        (tmp_path / f"labels/val/{number}.txt").write_text("1 0.5 0.5 0.5 0.5")
    model = dx.load_model(
        lambda images: [([(40, 40, 120, 120)], [(0.9, 0)])] * len(images), names=["thing", "rare"]
    )
    run = dx.audit(model, **inputs, checks="data", out=tmp_path / "run")
    [leak] = [finding for finding in run.summary["findings"] if finding["kind"] == "leakage"]
    assert "too few images of rare" in leak["action"]
    assert leak["figures"]["ap50_without"] is None
    assert not (run.path / "split").exists()


def test_a_fixed_camera_is_told_from_a_copy(photos, tmp_path):
    def frame(number):
        scene = photos[0].copy()
        scene[150:400, 100 * number : 100 * number + 150] = photos[1 + number][:250, :150]
        return scene

    inputs = write(tmp_path, val={"a": frame(0), "b": frame(1)}, train={"c": frame(2)})
    run = dx.audit(remembers([]), **inputs, checks="data", out=tmp_path / "run")
    assert "a fixed camera" in run.summary["findings"][0]["text"]
    assert "no split of them can test this model" in run.summary["findings"][0]["action"]
    assert not (run.path / "split").exists()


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
    ap50, without = thin["figures"]["ap50"], thin["figures"]["ap50_without"]
    assert (ap50, without) == pytest.approx((0.786, 0.935), abs=0.005)
    assert f"{100 * ap50:.1f} with it and {100 * without:.1f} without" in thin["text"]
    assert (findings["no-backgrounds"]["severity"], findings["leakage"]["severity"]) == (
        "warn",
        "note",
    )
