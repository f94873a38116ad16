"""The precision of the labels to review, against cleanlab's, on labels spoiled on purpose.

    python -m scripts.check_label_review DATA MODEL OUT.csv [--ids odd]      (needs cleanlab)

5% of the labels are spoiled: a third each dropped, given another class, and shifted. Both sides get
the same detections. An entry is right if it names a spoiled label, of whatever kind.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.core.boxes import as_corners, iou
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.matching import ScoredImage
from detexplain.io.tables import write_csv
from detexplain.studies.diagnose.labels import ranked, suspicions

TOP = 20
Entry = tuple[int, Any]  # an image's number, and a box in it


def spoil(
    truth: list[TrueBox], labels: list[str], share: float, rng: np.random.Generator
) -> tuple[list[TrueBox], list[Any]]:
    """The new labels, and the places that are now wrong."""
    kept, places = [], []
    for box in truth:
        kind = (
            rng.choice(["drop", "swap", "shift"]) if not box.crowd and rng.random() < share else ""
        )
        if kind:
            places.append(box.xyxy)
        if kind == "swap":
            box = box._replace(label=rng.choice([name for name in labels if name != box.label]))
        elif kind == "shift":
            sides = np.subtract(box.xyxy[2:], box.xyxy[:2])
            shift = sides * rng.uniform(0.2, 0.35, 2) * rng.choice([-1, 1], 2)
            box = box._replace(xyxy=as_corners(np.tile(shift, 2) + box.xyxy))
            places.append(box.xyxy)
        if kind != "drop":
            kept.append(box)
    return kept, places


def cleanlabs(
    truths: list[list[TrueBox]], records: list[Any], labels: list[str]
) -> tuple[list[Entry], list[int]]:
    """Its boxes, and its images, each most doubtful first."""
    from cleanlab.object_detection import rank

    plain = [[box for box in truth if not box.crowd] for truth in truths]
    given: Any = {
        "labels": [
            {
                "bboxes": np.array([b.xyxy for b in truth], "f").reshape(-1, 4),
                "labels": np.array([labels.index(b.label) for b in truth], int),
            }
            for truth in plain
        ],
        "predictions": [],
    }
    for detections in (record.detections for record in records):
        by_class = np.empty(len(labels), object)
        for index in range(len(labels)):
            by_class[index] = detections[detections.classes == index].to_rows()[:, :5].astype("f")
        given["predictions"].append(by_class)
    scored = []
    # Its defaults trust only boxes over 0.95, which small models seldom give.
    sure = {"high_probability_threshold": 0.5}
    for image, scores in enumerate(rank.compute_overlooked_box_scores(**given, **sure)):
        boxes = np.concatenate(given["predictions"][image])[:, :4]
        scored += [(s, image, box) for s, box in zip(scores, boxes, strict=True) if not np.isnan(s)]
    for by_image in (
        rank.compute_swap_box_scores(**given, **sure),
        rank.compute_badloc_box_scores(**given),
    ):
        for image, scores in enumerate(by_image):
            scored += [(s, image, b.xyxy) for s, b in zip(scores, plain[image], strict=True)]
    scored.sort(key=lambda entry: entry[0])
    images = np.argsort(rank.get_label_quality_scores(**given, verbose=False)).tolist()
    return [(image, box) for _, image, box in scored], images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("out", type=Path, help="a CSV file, with a row for each seed")
    parser.add_argument("--ids", default="odd")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    coco = arguments.data / "coco"
    with tempfile.TemporaryDirectory() as folder:
        run = dx.diagnose(
            arguments.model,
            images=coco / "val2017",
            annotations=coco / "annotations/instances_val2017.json",
            ids=arguments.ids,
            explain=0,
            workers=1,
            out=folder,
        )
        records, labels = list(run.folder.records()), run.manifest.model.labels
    results = []
    for seed in range(arguments.seeds):
        rng = np.random.default_rng(seed)
        spoiled = [spoil(list(r.truth or ()), labels, arguments.share, rng) for r in records]
        truths, places = (
            [truth for truth, _ in spoiled],
            [np.reshape(p, (-1, 4)) for _, p in spoiled],
        )
        suspected = [
            suspicion
            for n, record in enumerate(records)
            if record.detections
            for suspicion in suspicions(ScoredImage(truths[n], record.detections, labels, id=n), "")
        ]
        ours = [(int(s.image), (s.truth or s.predicted).xyxy) for s in ranked(suspected)]
        theirs, their_images = cleanlabs(truths, records, labels)
        our_images = list(dict.fromkeys(image for image, _ in ours))
        by_box = [
            np.sum(
                [
                    iou(np.array([box]), places[image]).max(initial=0) >= 0.5
                    for image, box in side[:TOP]
                ]
            )
            for side in (ours, theirs)
        ]
        by_image = [
            np.sum([len(places[image]) > 0 for image in side[:TOP]])
            for side in (our_images, their_images)
        ]
        results.append(by_box + by_image)
    columns = ("ours", "cleanlab", "ours_by_image", "cleanlab_by_image")
    rows = [dict(zip(columns, np.divide(row, TOP).tolist(), strict=True)) for row in results]
    write_csv(pa.Table.from_pylist(rows), arguments.out)


if __name__ == "__main__":
    main()
