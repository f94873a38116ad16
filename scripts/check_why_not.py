"""Measure whether hiding the parts that a why-not map names halves the wrong class's confidence.

    python -m scripts.check_why_not DATA MODEL OUT.csv [--ids odd] [--count 40]

The errors are the model's wrong classes on the COCO images. The parts are hidden on the original
photo, under the two fills that no map uses.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.adapters.detector import Detector
from detexplain.core.boxes import iou
from detexplain.data.load import choose_samples, load_dataset
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.perturb.edits import HideMask
from scripts.check_search import UNSEEN


def wrong_classes(
    model: Detector, data: Path, ids: str
) -> Iterator[tuple[str, np.ndarray, dx.Target]]:
    """Yield each wrong box with its photo. The box's `versus` is its true class."""
    dataset = load_dataset(None, data / "coco")
    names = dataset.match_labels(model.labels, {})
    for sample in choose_samples(dataset, ids, None, 0):
        pixels = read_image(sample.path or "")
        image = ScoredImage(
            sample.renamed(names).truth or (),
            model.detect(pixels).table(model.labels),
            model.labels,
        )
        for error in find_errors(image):
            if error.kind == "class" and error.predicted and error.truth:
                yield sample.name, pixels, replace(error.predicted, versus=error.truth.label)


def confidence_of(model: Detector, pixels: np.ndarray, target: dx.Target) -> float:
    """Return the confidence of the target's class on its box, through `detect`."""
    found = model.detect(pixels, threshold=0.005)
    on_box = iou(np.array([target.xyxy]), found.xyxy)[0] >= 0.5
    return float(found.confidence[on_box & np.equal(found.labels, target.label)].max(initial=0))


def measured(model: Detector, name: str, pixels: np.ndarray, target: dx.Target) -> Json:
    [explanation] = dx.explain(model, pixels, targets=target, progress=False)
    hidden, before = explanation.hidden, target.confidence or 0
    row = {
        "image": name,
        "called": target.label,
        "truth": target.versus,
        "before": round(before, 3),
    }
    row |= {"named": int(hidden.parts_matter), "share": round(hidden.parts_share, 2)}
    for fill in UNSEEN:
        edited = pixels if hidden.parts is None else HideMask(hidden.parts, fill).apply(pixels)
        row[f"after_{fill}"] = round(confidence_of(model, edited, target), 3)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs=3)
    parser.add_argument("--ids", default="odd")
    parser.add_argument("--count", type=int, default=40)
    arguments = parser.parse_args()
    data, source, out = arguments.paths
    model, rows = dx.load_model(source).for_passes(10_000), []
    for case in islice(wrong_classes(model, data, arguments.ids), arguments.count):
        rows.append(measured(model, *case))
        write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
