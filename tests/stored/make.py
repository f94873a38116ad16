"""Stores one of each format, from synthetic input: python -m tests.stored.make NAME.

Run it once for each new format version. A folder that is committed is never written again.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import cv2

import detexplain as dx
from detexplain.studies.field import marks
from tests import toys

CARD = 'version = 1\nweights = "squares.weights"\ncfg = "squares.cfg"\nnames = ["red", "green"]\n'
CONFIG = """\
version = 1
model = "card.toml"
images = "images"
annotations = "coco.json"
out = "sweep"
methods = ["hsic-search:budget=60", "hsic:budget=40"]
metrics = ["deletion", "insertion", "mu_fidelity"]
steps = 4
workers = 1
"""
DIAGNOSIS = {
    "images": "images/1.png",
    "truth": [(toys.cell_box(1, 1), "green"), (toys.cell_box(5, 5), "red")],
    "out": "diagnosis",
    "budget": 40,
    "workers": 1,
}


def make_field_run():
    """Study a video whose square drops out once, mark its track, and store the tracks' rows."""
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"FFV1"), 10, (224, 168))
    for number in range(20):
        video.write(toys.squares(*[(2, 1, "red")] * (number != 9))[..., ::-1].copy())
    video.release()
    run = dx.field("card.toml", images="clip.avi", out="field", trials="none", workers=1)
    marks.write_mark(run.path, run.footage.tracks[0].key, marks.TrackMark(verdict="right"))
    rows = dx.load_run("field").summary["tracks"]
    Path("field.json").write_text(json.dumps(rows, indent=1) + "\n")


def make(folder):
    toys.write_dataset(folder, images=2)
    with contextlib.chdir(folder):  # so that no stored path names this machine
        toys.write_square_detector(Path())
        Path("card.toml").write_text(CARD)
        Path("sweep.toml").write_text(CONFIG)
        [one] = dx.explain(dx.load_model("card.toml"), "images/2.png", budget=200)
        one.save("explanation.npz")
        runs = {
            "sweep": dx.sweep(config="sweep.toml"),
            "diagnosis": dx.diagnose("card.toml", **DIAGNOSIS),
        }
        # Kept in the comparison's own records, so these two diagnoses need not be stored.
        data = {"images": "images", "annotations": "coco.json", "explain": 0, "workers": 1}
        dx.diagnose("card.toml", out="before", **data)
        dx.diagnose("card.toml", out="after", size=16, **data)
        runs["comparison"] = dx.compare("before", "after", out="comparison", explain=1)
        expected = {name: run.boxes.to_pylist() for name, run in runs.items()}
        expected["explanation"] = {
            "score": one.score,
            "passes": one.passes,
            "sum": float(one.saliency.sum()),
            "keeps": one.keeps.area,
        }
        audit = dx.audit(
            "card.toml", images="images", annotations="coco.json", out="audit", workers=1
        )
        make_field_run()
        Path("audit.json").write_text(json.dumps(audit.summary["checked"], indent=1) + "\n")
        Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        # Weights stay out of git, and the rest of a run folder is written again from its records.
        for path in (
            *Path().glob("squares.*"),
            Path("clip.avi"),
            Path("before"),
            Path("after"),
            *(p for name in (*runs, "audit", "field") for p in Path(name).iterdir()),
        ):
            if path.name not in ("run.json", "records", marks.NAME):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
