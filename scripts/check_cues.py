"""Explanations against a known truth: networks that use a planted cue, and one that ignores it.

    python -m scripts.check_cues SETS OUT.csv [--methods hsic-parts hsic] [--limit 12]

SETS has the folders that plant.py writes for stamp, ruler and clean. A row is the best box of an
image that has the cue, where the network gets that box right.
"""

import argparse
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.adapters.detector import Detector
from detexplain.core.boxes import coverage, grown, iou
from detexplain.core.frame import bounds_of, size_of
from detexplain.data.load import load_dataset
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv

CUED = {"stamp": "armyworm moth", "ruler": "armyworm larva"}
_REACH = 8  # pixels around the cue, within which a peak is on it
_WINDOW = 17  # pixels, over which a map is averaged to find its strongest region


def cued_boxes(
    model: Detector, folder: Path, label: str
) -> Iterator[tuple[Path, dx.Target, np.ndarray]]:
    for sample in load_dataset(None, folder / "data.yaml").samples:
        path = Path(sample.path or "")
        cue = read_image(folder / "cues" / f"{path.stem}.png")[..., 0] > 0
        truth = np.array([box.xyxy for box in sample.truth or () if box.label == label])
        if cue.any() and len(truth):
            for target in model.detect(path)[:1]:
                if target.label == label and iou(np.array([target.xyxy]), truth).max() >= 0.5:
                    yield path, target, cue


def measured(explanation: dx.Explanation, cue: np.ndarray) -> Json:
    size = size_of(cue)
    on_box = coverage(np.array(explanation.target.xyxy), size) > 0
    heat = explanation.saliency - explanation.saliency.min()
    outside = cv2.blur(
        heat * (coverage(grown(explanation.target.xyxy, 0.04), size) == 0), (_WINDOW,) * 2
    )
    # A flat cell's peak is its middle, and not its first pixel.
    parts, centres = cv2.connectedComponentsWithStats(
        (outside >= 0.98 * outside.max()).view(np.uint8)
    )[1::2]
    x, y = centres[parts.flat[outside.argmax()]]
    x0, y0, x1, y1 = bounds_of(cue, size) + _REACH * np.array([-1, -1, 1, 1])
    found = np.any([np.zeros_like(cue), *(region.mask for region in explanation.cues)], axis=0)
    return {
        "cue_in_box": round(float(on_box[cue].mean()), 2),
        "peak_on_cue": int(outside.max() > 0 and x0 <= x <= x1 and y0 <= y <= y1),
        "cues": len(explanation.cues),
        "covered": round(float(found[cue].mean()), 2),
        "alone": explanation.alone and round(explanation.alone, 3),
        "passes": explanation.passes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--methods", nargs="+", default=["hsic-parts"])
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    (sets, out), rows = arguments.paths, []
    for method, (data, label), is_used in product(arguments.methods, CUED.items(), (True, False)):
        name = data if is_used else "clean"
        model = dx.load_model(sets / name / "model.toml")
        for path, target, cue in islice(cued_boxes(model, sets / data, label), arguments.limit):
            [explanation] = dx.explain(model, path, targets=target, method=method, progress=False)
            row = {"method": method, "model": name, "data": data, "image": path.stem}
            rows.append(row | measured(explanation, cue))
            write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
