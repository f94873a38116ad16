"""Measure a method on real boxes: its faithfulness, its regions, and two seeds' agreement.

    python -m scripts.check_search DATA MODEL OUT.csv [--method NAME] [--second-seed] [--maps DIR]

It writes a row for each box of 41 odd image ids. With `--maps`, it measures the explanations
saved there as IMAGE-BOX.npz, as by another release.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.adapters.detector import Detector
from detexplain.core.boxes import area, clipped, iou
from detexplain.data.dataset import Sample
from detexplain.data.load import choose_samples, image_seed, load_dataset
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.perturb.fills import FILLS
from detexplain.stats.correlation import correlation

UNSEEN = ("mean", "gradient")


def measure(model: Detector, sample: Sample, arguments: argparse.Namespace) -> Iterator[Json]:
    pixels, seed = read_image(sample.path or ""), image_seed(0, sample.id)
    if arguments.maps:
        maps = list(map(dx.load_explanation, sorted(arguments.maps.glob(f"{sample.id}-*.npz"))))
    else:
        maps = dx.explain(model, pixels, seed=seed, method=arguments.method)
    rows: list[Json] = [
        {"image": sample.id, "box": box, "method": mapped.method, "passes": mapped.passes}
        | _regions(model, pixels, mapped)
        for box, mapped in enumerate(maps)
    ]
    for fill in arguments.fills:
        metrics, suffix = ["deletion", "insertion"], "" if fill == "black" else f"_{fill}"
        metrics += ["mu_fidelity"] if fill == "black" else []
        for row, evaluation in zip(
            rows,
            dx.evaluate(model, pixels, maps, metrics=metrics, fill=fill, seed=seed),
            strict=True,
        ):
            row |= {name + suffix: getattr(evaluation, name) for name in metrics}
    if arguments.second_seed:
        for row, explanation, other in zip(
            rows,
            maps,
            dx.explain(model, pixels, seed=seed + 1, method=arguments.method),
            strict=True,
        ):
            row |= {"agreement": agreement(explanation, other)}
    yield from (
        {key: round(v, 5) if isinstance(v, float) else v for key, v in row.items()} for row in rows
    )


def agreement(explanation: dx.Explanation, other: dx.Explanation) -> float:
    """Return the correlation of two maps on their box."""
    x0, y0, x1, y1 = clipped(explanation.target.xyxy, explanation.image_size).astype(int)
    return correlation(explanation.saliency[y0:y1, x0:x1], other.saliency[y0:y1, x0:x1])


def _regions(model: Detector, pixels: np.ndarray, explanation: dx.Explanation) -> Json:
    """As a user would test them: on the original pixels, through `detect`."""

    def detected(shown: np.ndarray, fill: str) -> bool:
        detections = model.detect(np.where(shown[..., None], pixels, FILLS[fill](pixels)))
        near = iou(np.array([explanation.target.xyxy]), detections.xyxy)[0] >= 0.5
        return any(
            label == explanation.target.label and on
            for label, on in zip(detections.labels, near, strict=True)
        )

    keeps, ends, row = explanation.keeps, explanation.ends, dict[str, float]()
    for fill in UNSEEN:
        row[f"keeps_{fill}"] = float(detected(keeps.mask, fill)) if keeps else np.nan
        row[f"ends_{fill}"] = float(not detected(~ends.mask, fill)) if ends else np.nan
        held = [not detected(~cue.mask, fill) for cue in explanation.cues]
        row[f"cues_{fill}"] = float(all(held)) if held else np.nan
    return row | {
        "parts_matter": int(explanation.hidden.parts_matter),
        "alone": np.nan if explanation.alone is None else explanation.alone,
        "ends_of_box": float(ends.mask.sum() / area(np.array(explanation.target.xyxy)))
        if ends
        else np.nan,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs=3)
    parser.add_argument("--limit", type=int, default=41)
    parser.add_argument("--method")
    parser.add_argument("--ids", default="odd")
    parser.add_argument("--maps", type=Path)
    parser.add_argument("--fills", nargs="+", default=["black", "blur", *UNSEEN])
    parser.add_argument("--second-seed", action="store_true")
    arguments = parser.parse_args()
    data, source, out = arguments.paths
    model, rows = dx.load_model(source), list[Json]()
    dataset = load_dataset(data / "coco/val2017", data / "coco/annotations/instances_val2017.json")
    for sample in choose_samples(dataset, arguments.ids, arguments.limit, 0):
        if rows := [*rows, *measure(model, sample, arguments)]:
            write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
