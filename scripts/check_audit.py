"""What the audit says of networks whose truth is known.

python -m scripts.check_audit planted SETS OUT.csv    SETS has a folder from plant.py for each
python -m scripts.check_audit held-out SETS OUT.csv   as scripts/held_out_cues.py writes them
python -m scripts.check_audit coco DATA OUT.csv
python -m scripts.check_audit limits DATA OUT.csv     each limit on odd ids, against even ids
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.studies.audit.checks.conditions import CONDITIONS
from scripts.held_out_cues import CLEAN, CUES

SEEDS = (0, 1, 2)
PLANTED = [(name, name) for name in ("stamp", "ruler", "tint", "frame", "clean")]
PLANTED += [("clean", "stamp"), ("clean", "ruler")]
_ON_THE_CUE = 0.25  # of its pixels, that a crop must hold


def audited(model: Path, **options: Any) -> Json:
    with tempfile.TemporaryDirectory() as out:
        return dx.audit(model, out=out, progress=False, **options).summary


def described(summary: Json, masks: Path | None = None) -> Json:
    findings = summary["findings"]
    named = [f for f in findings if f["kind"] in ("shortcut", "appearance")]
    crops = [picture for f in named for picture in f["pictures"] if picture["crop"]]
    return {
        "first": f"{findings[0]['severity']} {findings[0]['kind']}" if findings else "",
        "named": "; ".join(f"{f['severity']} {f['kind']} of {f['classes'][0]}" for f in named),
        "stops": sum(finding["severity"] == "stop" for finding in findings),
        "crops": len(crops),
        "crops_on_cue": sum(is_on_cue(picture, masks) for picture in crops) if masks else 0,
        "passes": summary["passes"] - summary["images"],
    }


def is_on_cue(picture: Json, masks: Path) -> bool:
    mask = read_image(masks / Path(picture["image"]).with_suffix(".png").name)[..., 0] > 0
    x0, y0, x1, y1 = np.rint(picture["crop"]).astype(int)
    return bool(mask.any() and mask[y0:y1, x0:x1].sum() >= _ON_THE_CUE * mask.sum())


def on_moths(sets: Path, model: str, data: str) -> Iterator[Json]:
    for seed in SEEDS:
        annotations = sets / data / "data.yaml"
        summary = audited(
            sets / model / "model.toml", annotations=annotations, seed=seed, workers=1
        )
        yield {"model": model, "data": data, "seed": seed} | described(
            summary, sets / data / "cues"
        )


def planted(sets: Path) -> Iterator[Json]:
    for model, data in PLANTED:
        yield from on_moths(sets, model, data)


def held_out(sets: Path) -> Iterator[Json]:
    def recall(name: str, data: str) -> float | None:
        if name not in CUES:
            return None
        model = dx.load_model(sets / name / "model.toml")
        with tempfile.TemporaryDirectory() as out:
            run = dx.diagnose(
                model, annotations=sets / data / "data.yaml", explain=0, out=out, progress=False
            )
            recalls = {row["label"]: row["recall"] for row in run.summary["per_class"]}
        return round(recalls[model.labels[CUES[name][1]]], 3)

    for name in (*CUES, *CLEAN):
        truth = {"recall": recall(name, name), "reversed": recall(name, f"{name}-reversed")}
        yield from (row | truth for row in on_moths(sets, name, name))


def coco(data: Path) -> Iterator[Json]:
    for model in ("yolox-nano", "yolov4-tiny"):
        for seed in SEEDS:
            summary = audited(data / "models" / model, annotations=data / "coco", seed=seed)
            yield {"model": model, "data": "coco", "seed": seed} | described(summary)


def limits(data: Path) -> Iterator[Json]:
    """A limit holds if the other half's lies in its interval. One not reached is infinite."""
    for model in ("yolo-fastest-1.1", "yolox-nano"):
        options = {"annotations": data / "coco", "checks": "limits"}
        halves = (
            audited(data / "models" / model, ids=ids, **options)["limits"]
            for ids in ("odd", "even")
        )
        for condition, ours, theirs in zip(CONDITIONS, *halves, strict=True):
            low, high, other = (
                np.inf if value is None else abs(value - condition.none)
                for value in (ours["low"], ours["high"], theirs["limit"])
            )
            row = {key: ours[key] and round(ours[key], 2) for key in ("limit", "low", "high")}
            other_half = {"other_half": theirs["limit"] and round(theirs["limit"], 2)}
            yield (
                {"model": model, "condition": condition.name}
                | row
                | other_half
                | {"holds": int(low <= other <= high)}
            )


CHECKS = {"planted": planted, "held-out": held_out, "coco": coco, "limits": limits}


def main() -> None:
    name, source, out = sys.argv[1:]
    warnings.simplefilter("ignore", dx.Notice)
    rows = []
    for row in CHECKS[name](Path(source)):
        rows.append(row)
        write_csv(pa.Table.from_pylist(rows), Path(out))


if __name__ == "__main__":
    main()
