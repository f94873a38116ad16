"""Repairs of leaks, cues and empty scenes, and the folder that they write."""

import json
import shlex
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.repairing import plan
from detexplain.stats.ranks import separation
from tests.repairing.datasets import QUIET, audit_of, files_of, leaking_audit, pests, trained_on
from tests.studies.audit import field
from tests.studies.diagnose import blobs
from tests.studies.field.clips import planted, write_video

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")


def kinds(summary, key="changes"):
    return [row["kind"] for row in summary[key]]


@pytest.fixture(scope="module")
def sticker_audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sticker")
    data = pests(folder / "source", sticker=True)
    model = field.detector("sticker")
    return dx.audit(model, annotations=data, out=folder / "run", checks="surroundings", **QUIET)


def test_a_new_split_has_no_leak_and_gives_each_class_its_share(tmp_path):
    run = leaking_audit(tmp_path, [(0, 4)] * 8 + [(1, 4)] * 4 + [(2, 4)] * 4 + [(2, 2)] * 2)
    assert "leakage" in kinds(run.summary, "findings")
    repaired = dx.repair(run, out=tmp_path / "new", progress=False)
    again = audit_of(repaired.data, tmp_path / "again").summary
    assert "leakage" not in kinds(again, "findings")
    assert [c["status"] for c in again["checked"] if c["check"] == "leakage"] == ["passed"]

    labels = {s: list(repaired.path.glob(f"{s}/labels/*")) for s in ("train", "val")}
    videos = [{path.stem.partition("-")[0] for path in paths} for paths in labels.values()]
    assert not videos[0] & videos[1]
    in_val = Counter(path.read_text()[0] for path in labels["val"])
    for label, images in (("0", 32), ("1", 16), ("2", 20)):
        assert in_val[label] == pytest.approx(images * 18 / 68, rel=0.2)
    assert len(labels["train"]) + len(labels["val"]) == 68


@pytest.mark.parametrize(
    ("videos", "words"),
    [
        ([(0, 24)], "All 24 images come from one video or scene"),
        ([(0, 4)] * 8 + [(1, 16)], "too few videos or scenes show b (1 scene)"),
    ],
)
def test_data_that_no_split_can_mend_is_refused_with_what_to_collect(tmp_path, cli, videos, words):
    code, _, error = cli("repair", leaking_audit(tmp_path, videos).path, "--out", tmp_path / "new")
    assert code == 2
    assert words in " ".join(error.split())
    assert "Record other objects" in " ".join(error.split())
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("moves", [False, True])
def test_a_cue_no_longer_tells_the_class_and_no_object_is_covered(tmp_path, moves):
    data = pests(tmp_path / "source", sticker=True, moves=moves)
    model = field.detector("sticker")
    run = dx.audit(model, annotations=data, out=tmp_path / "run", checks="surroundings", **QUIET)
    repaired = dx.repair(run, out=tmp_path / "new", progress=False)
    photos = list(trained_on(repaired.data))
    shares = [
        np.mean([field.has_sticker(pixels) for pixels, is_pest in photos if is_pest == wanted])
        for wanted in (True, False)
    ]
    assert shares[0] == pytest.approx(shares[1], abs=0.25)
    for path in repaired.path.glob("train/images/*"):
        original, (x0, y0, x1, y1) = field.photo(int(path.stem))
        assert np.array_equal(np.asarray(Image.open(path))[y0:y1, x0:x1], original[y0:y1, x0:x1])
    assert files_of(repaired.path / "val/images") == files_of(data.parent / "images/val")


def test_a_colour_cast_no_longer_tells_the_class(tmp_path):
    data = pests(tmp_path / "source", blue=True)
    model = field.detector("colour")
    run = dx.audit(model, annotations=data, out=tmp_path / "run", checks="appearance", **QUIET)
    photos = list(trained_on(dx.repair(run, out=tmp_path / "new", progress=False).data))
    casts = np.array([pixels[..., 2].mean() / pixels[..., 0].mean() for pixels, _ in photos])
    is_pest = np.array([is_pest for _, is_pest in photos])
    assert separation(casts[is_pest], casts[~is_pest]).auc == pytest.approx(0.5, abs=0.2)


def test_the_same_seed_gives_the_same_files_and_the_source_stays(sticker_audit, tmp_path):
    source = sticker_audit.path.parent / "source"
    before = files_of(source)
    first, second, other = (
        files_of(dx.repair(sticker_audit, out=tmp_path / name, seed=seed, progress=False).path)
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == second
    assert first != other
    assert files_of(source) == before
    assert b"Before: pest" in first["report.html"]
    assert b"<b>friend" not in first["report.html"]


def test_a_dry_run_says_the_same_and_writes_nothing(sticker_audit, tmp_path, cli):
    words = "repair", sticker_audit.path, "--out", tmp_path / "new", "--json"
    dry = json.loads(cli(*words, "--dry-run")[1])
    assert list(tmp_path.iterdir()) == []
    assert json.loads(cli(*words)[1]) == dry | {"written": True}
    assert f"data={tmp_path / 'new/data.yaml'}" in shlex.split(dry["command"])


def test_an_existing_folder_and_one_inside_the_source_are_refused(sticker_audit, tmp_path):
    with pytest.raises(dx.InputError, match="exists, and is left as it is"):
        dx.repair(sticker_audit, out=tmp_path)
    with pytest.raises(dx.InputError, match="Give --out a folder outside it"):
        dx.repair(sticker_audit, out=sticker_audit.path.parent / "source/images/train/new")


def test_an_interrupted_repair_leaves_no_folder(sticker_audit, tmp_path, monkeypatch, cli):
    def stop(*_):
        assert not (tmp_path / "new").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(plan, "write_dataset", stop)
    assert cli("repair", sticker_audit.path, "--out", tmp_path / "new")[0] == 130
    assert list(tmp_path.iterdir()) == []


def test_only_the_empty_scenes_that_drew_an_alarm_become_backgrounds(tmp_path):
    data = pests(tmp_path / "source")
    (tmp_path / "empty").mkdir()
    for number in range(200, 212):
        pixels = field.photo(number)[0] if number < 208 else np.full((96, 96, 3), number - 150)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"empty/{number}.png")
    options = {"backgrounds": tmp_path / "empty", "checks": "data"} | QUIET
    run = dx.audit(field.detector(), annotations=data, out=tmp_path / "run", **options)
    new = dx.repair(run, out=tmp_path / "new", progress=False).path
    added = {p.stem: p.read_text() for p in new.glob("train/labels/*") if int(p.stem) >= 200}
    assert added == dict.fromkeys(map(str, range(200, 208)), "")


def test_a_limit_gives_the_arguments_to_train_with(tmp_path):
    data = pests(tmp_path / "source")
    run = dx.audit(field.detector(), annotations=data, out=tmp_path / "r", checks="limits", **QUIET)
    repaired = dx.repair(run, out=tmp_path / "new", dry_run=True)
    assert repaired.augmentation["hsv_v"] > 0.4  # which is Ultralytics' default
    assert f"hsv_v={repaired.augmentation['hsv_v']}" in shlex.split(repaired.command)


def test_field_frames_get_draft_boxes_and_stay_out_of_training(tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    data = pests(tmp_path / "source")
    data.write_text(data.read_text().replace(json.dumps(field.NAMES), json.dumps(blobs.NAMES)))
    video = write_video(tmp_path / "yard.avi", planted())
    options = {"annotations": data, "trials": "none"} | QUIET
    run = dx.field(blobs.detector(), images=video, out=tmp_path / "run", **options)
    new = dx.repair(run, out=tmp_path / "new", progress=False).path
    assert files_of(new / "train/images") == files_of(data.parent / "images/train")
    assert "to_label" not in (new / "data.yaml").read_text()

    drafts = coco.COCO(new / "to_label/cvat_coco.json")
    tasks = json.loads((new / "to_label/label_studio.json").read_text())
    numbers = [int(image["file_name"][-10:-4]) for image in drafts.imgs.values()]
    assert len(numbers) >= 5
    assert np.diff(sorted(numbers)).min() >= 10  # a second apart
    for (key, image), task in zip(drafts.imgs.items(), tasks, strict=True):
        assert (new / "to_label/images" / image["file_name"]).is_file()
        boxes = [box["bbox"] for box in drafts.imgToAnns[key]]
        assert [150, 110, 40, 30] in boxes
        values = [box["value"] for box in task["predictions"][0]["result"]]
        percents = [[v[side] for side in ("x", "y", "width", "height")] for v in values]
        assert np.multiply(percents, [2, 1.5, 2, 1.5]) == pytest.approx(np.array(boxes))


def test_ultralytics_loads_the_dataset_and_takes_the_commands_arguments(sticker_audit, tmp_path):
    pytest.importorskip("torch")
    from detexplain.adapters.ultralytics.importing import import_tasks

    import_tasks()
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    repaired = dx.repair(sticker_audit, out=tmp_path / "new", progress=False)
    arguments = dict(word.split("=", 1) for word in shlex.split(repaired.command)[2:])
    assert get_cfg(overrides=arguments).data == str(repaired.data)
    names = {"names": dict(enumerate(field.NAMES)), "channels": 3}
    loaded = YOLODataset(repaired.path / "train/images", data=names, augment=False)
    assert Counter(int(row["cls"].item()) for row in loaded.labels) == {0: 40, 1: 40}
