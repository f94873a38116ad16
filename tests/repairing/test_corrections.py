"""Ticked labels are corrected in the source's own format, and nothing else changes."""

import csv
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import detexplain as dx
from detexplain.report.ticks import tick_key, write_tick
from tests.repairing.datasets import files_of, label_row, write_yolo
from tests.studies.diagnose import blobs

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
SIZE = (200, 150)
FAULTS = ("missing", "wrong class", "badly drawn")
# Each photo's fault or None, and whether the user ticks it.
CASES = st.lists(st.tuples(st.sampled_from([None, *FAULTS]), st.booleans()), max_size=4)


def spoiled(scene, fault):
    """Return a scene's labels, with the fault in that of its red square."""
    (box, _), *rest = scene
    moved = tuple(value + 17 for value in box)
    first = {"missing": [], "wrong class": [(box, "blue")], "badly drawn": [(moved, "red")]}
    return [*first.get(fault, [(box, "red")]), *rest]


def as_yolo(folder, scenes, labels):
    """Write a pose dataset, so that each label has a keypoint to keep."""
    photos = []
    for number, (scene, objects) in enumerate(zip(scenes, labels, strict=True)):
        rows = [label_row(blobs.NAMES.index(name), box, SIZE) for box, name in objects]
        text = "".join(f"{row} 0.{number + 1} 0.5 2\n" for row in rows)
        plain = blobs.scene() + number  # which is a near-duplicate of no photo
        photos += [("val", number, blobs.scene(*scene), text), ("train", number, plain, text)]
    data = write_yolo(folder, photos, blobs.NAMES)
    data.write_text(data.read_text() + "kpt_shape: [1, 3]\n")
    return data


def as_coco(folder, scenes, labels):
    """Write a COCO file with ids, outlines and keys of its own."""
    (folder / "images").mkdir(parents=True)
    categories = [{"id": 7, "name": "Red", "note": "kept"}, {"id": 9, "name": "Blue"}]
    coco = {"info": {"year": 1}, "images": [], "annotations": [], "categories": categories}
    for number, (scene, objects) in enumerate(zip(scenes, labels, strict=True)):
        Image.fromarray(blobs.scene(*scene)).save(folder / f"images/{number}.png")
        image = {"id": number, "file_name": f"{number}.png", "width": 200, "height": 150}
        coco["images"].append(image | {"camera": "yard"})
        for index, ((x0, y0, x1, y1), name) in enumerate(objects):
            entry = {"id": 100 + 10 * number + index, "image_id": number, "iscrowd": 0}
            entry |= {"category_id": 7 if name == "red" else 9, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            coco["annotations"].append(entry | {"segmentation": [[x0, y0, x1, y0, x1, y1]]})
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder / "coco.json"


def as_voc(folder, scenes, labels):
    folder.mkdir()
    for number, (scene, objects) in enumerate(zip(scenes, labels, strict=True)):
        Image.fromarray(blobs.scene(*scene)).save(folder / f"{number}.png")
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        parts = "".join(f"<object><name>{n}</name>{box.format(*b)}</object>" for b, n in objects)
        text = f"<annotation><filename>{number}.png</filename>{parts}</annotation>"
        (folder / f"{number}.xml").write_text(text)
    return folder


def diagnosed(folder, write, faults):
    """Diagnose spoiled labels, and return the run with each photo's row of the review."""
    scenes = blobs.mixed_scenes(len(faults) + 6)
    labels = [spoiled(*pair) for pair in zip(scenes, [*faults, *[None] * 6], strict=True)]
    data = write(folder / "source", scenes, labels)
    run = diagnosis_of(data, folder / "run")
    with (run.path / "label_review.csv").open() as file:
        return run, {int(Path(row["file"]).stem): row for row in csv.DictReader(file)}


def diagnosis_of(data, out):
    options = {"explain": 0, "trials": "none", "workers": 1, "progress": False}
    return dx.diagnose(blobs.detector(), annotations=data, out=out, **options)


@pytest.mark.parametrize("write", [as_yolo, as_coco])
@settings(max_examples=4)
@given(first=st.sampled_from(FAULTS[:2]), others=CASES)
def test_only_ticked_labels_change_and_the_source_is_byte_identical(write, first, others):
    cases = [(first, True), *others]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run, rows = diagnosed(folder, write, [fault for fault, _ in cases])
        assert {n: row["kind"] for n, row in rows.items()} == {
            n: fault for n, (fault, _) in enumerate(cases) if fault
        }
        ticked = {n for n in rows if cases[n][1]}
        for number in ticked:
            write_tick(run.path, tick_key(rows[number]), True)
        before = files_of(folder / "source")
        new = dx.repair(run, out=folder / "new", progress=False).path
        assert files_of(folder / "source") == before

        if write is as_yolo:
            check_yolo(folder / "source", new, ticked)
            data = new / "data.yaml"
        else:
            check_coco(folder / "source/coco.json", new, {n: rows[n] for n in ticked})
            data = new
        left = diagnosis_of(data, folder / "again").summary["label_review"]
        assert {int(Path(row["file"]).stem) for row in left} == rows.keys() - ticked


def check_yolo(source, new, ticked):
    assert files_of(new / "train/labels") == files_of(source / "labels/train")
    assert "kpt_shape" in (new / "data.yaml").read_text()
    for name, content in files_of(source / "labels/val").items():
        written = (new / "val/labels" / name).read_bytes()
        if int(Path(name).stem) not in ticked:
            assert written == content
            continue
        old, lines = content.splitlines(), written.splitlines()
        assert len(set(lines) - set(old)) == 1
        assert [line.split()[5:] for line in lines[: len(old)]] == [o.split()[5:] for o in old]


def check_coco(source, new, ticked):
    old = json.loads(source.read_text())
    loaded = pytest.importorskip("pycocotools.coco").COCO(new / "annotations/instances_val.json")
    for key in ("info", "categories"):
        assert loaded.dataset[key] == old[key]
    assert loaded.imgs == {image["id"]: image for image in old["images"]}
    corrected = {int(row["annotation_id"]) for row in ticked.values() if row["annotation_id"]}
    for annotation in old["annotations"]:
        written = loaded.anns[annotation["id"]]
        changed = [key for key in annotation if written[key] != annotation[key]]
        assert len(changed) == (annotation["id"] in corrected)
        assert set(changed) <= {"bbox", "category_id"}
    assert len(loaded.anns) == len(old["annotations"]) + len(ticked) - len(corrected)


def test_rows_of_the_review_are_taken_as_a_csv_in_the_datasets_own_terms(tmp_path):
    run, rows = diagnosed(tmp_path, as_coco, FAULTS)
    assert (rows[1]["label"], rows[1]["true_label"], rows[1]["annotation_id"]) == (
        "Red",
        "Blue",
        "110",
    )
    repaired = dx.repair(run, run.path / "label_review.csv", out=tmp_path / "new", progress=False)
    assert [(change.kind, change.count) for change in repaired.changes] == [("labels", 3)]


def test_with_no_tick_nothing_is_written_and_a_stale_tick_is_named(tmp_path):
    run, rows = diagnosed(tmp_path, as_yolo, FAULTS)
    with pytest.raises(dx.InputError, match="tick them"):
        dx.repair(run, out=tmp_path / "new")
    for row in rows.values():
        write_tick(run.path, tick_key(row), True)
    label_file = tmp_path / "source/labels/val/1.txt"
    label_file.write_text("0" + label_file.read_text()[1:])
    repaired = dx.repair(run, out=tmp_path / "new", progress=False)
    assert "that label has changed since" in repaired.not_repaired[0]
    assert (tmp_path / "new/val/labels/1.txt").read_text() == label_file.read_text()

    again = diagnosis_of(tmp_path / "source/data.yaml", run.path)
    assert sorted(row["kind"] for row in again.ticked_rows()) == ["badly drawn", "missing"]


def test_another_format_is_written_as_yolo_with_a_note(tmp_path):
    run, _ = diagnosed(tmp_path, as_voc, ["wrong class"])
    repaired = dx.repair(run, run.path / "label_review.csv", out=tmp_path / "new", progress=False)
    assert "written as YOLO" in " ".join(repaired.notes)
    assert diagnosis_of(repaired.data, tmp_path / "again").summary["label_review"] == []


def test_a_tick_goes_to_its_own_split_when_two_splits_share_a_name(tmp_path):
    run, _ = diagnosed(tmp_path, as_yolo, ["missing"])
    options = {"explain": 0, "trials": "none", "workers": 1, "split": "train"}
    data = tmp_path / "source/data.yaml"
    training = dx.diagnose(blobs.detector(), annotations=data, out=tmp_path / "t", **options)
    new = dx.repair(training, run.path / "label_review.csv", out=tmp_path / "new").path
    assert files_of(new / "train/labels") == files_of(tmp_path / "source/labels/train")
    assert len((new / "val/labels/0.txt").read_text().splitlines()) == 3


def test_a_split_that_repeats_another_is_left_out(tmp_path):
    run, _ = diagnosed(tmp_path, as_yolo, ["missing"])
    data = tmp_path / "source/data.yaml"
    data.write_text(data.read_text() + "test: images/val\n")
    repaired = dx.repair(run, run.path / "label_review.csv", out=tmp_path / "new", dry_run=True)
    assert repaired.splits == {"train": 7, "val": 7}
    assert "The split test is left out" in " ".join(repaired.notes)


def test_boxes_that_were_drawn_without_exif_rotation_keep_their_place_as_yolo(tmp_path):
    def as_turned_voc(folder, scenes, labels):
        as_voc(folder, scenes, labels)
        for path in folder.glob("*.png"):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 6
            Image.open(path).save(path, exif=exif)
            text = path.with_suffix(".xml").read_text()
            size = "<size><width>200</width><height>150</height></size>"
            path.with_suffix(".xml").write_text(text.replace("</filename>", f"</filename>{size}"))
        return folder

    run, _ = diagnosed(tmp_path, as_turned_voc, ["wrong class"])
    repaired = dx.repair(run, run.path / "label_review.csv", out=tmp_path / "new", progress=False)
    assert diagnosis_of(repaired.data, tmp_path / "again").summary["ap50"] == pytest.approx(1)
