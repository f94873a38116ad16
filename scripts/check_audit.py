"""Measure what the audit says of models whose truth is known.

python -m scripts.check_audit planted SETS OUT.csv     SETS has a folder from plant.py for each
python -m scripts.check_audit sizes SETS OUT.csv       the same models, on ever more images
python -m scripts.check_audit fine-tuned SETS OUT.csv  as scripts/fine_tuned_cues.py writes them
python -m scripts.check_audit coco DATA OUT.csv
python -m scripts.check_audit limits DATA OUT.csv      each limit on odd ids, against even ids
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.studies.audit.checks.conditions import CONDITIONS
from scripts.fine_tuned_cues import CUES, NO_CUE
from scripts.fine_tuning import class_ap50

SEEDS = (0, 1, 2)
PLANTED = [(name, name) for name in ("logo", "stamp", "ruler", "tint", "frame", "clean")]
PLANTED += [("clean", "stamp"), ("clean", "ruler")]
CUED_CLASS = {
    "logo": "armyworm larva",
    "stamp": "armyworm moth",
    "ruler": "armyworm larva",
    "tint": "armyworm moth",
}
SIZES = (10, 20, 40, 80, 160, None)
_ON_THE_CUE = 0.25  # the share of a cue's pixels that a crop must hold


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


def status_of(summary: Json, label: str) -> str:
    """Return what an audit says about cues of one class: named, suspected, passed or not tested."""
    kinds = {f["kind"] for f in summary["findings"] if label in f["classes"]}
    if kinds & {"shortcut", "appearance"}:
        return "named"
    if "suspected-cue" in kinds:
        return "suspected"
    checks = [c for c in summary["checked"] if c["status"] == "passed" and label in c["classes"]]
    return "passed" if any(c["check"] == "surroundings" for c in checks) else "not tested"


def model_of(folder: Path) -> Path:
    """Return the model in a folder that plant.py wrote."""
    return next(folder.glob("*-yolov8n.pt"), folder / "model.toml")


def without_training_split(data: Path) -> Path:
    """Write a copy of a data.yaml that names only the validation split, and return its path."""
    keys = yaml.safe_load(data.read_text("utf-8"))
    path = data.with_name("val.yaml")
    path.write_text(yaml.safe_dump({k: v for k, v in keys.items() if k != "train"}), "utf-8")
    return path


def planted(sets: Path) -> Iterator[Json]:
    """Audit each planted model with three seeds, on its validation split alone."""
    for model, data in PLANTED:
        annotations = without_training_split(sets / data / "data.yaml")
        for seed in SEEDS:
            summary = audited(model_of(sets / model), annotations=annotations, seed=seed, workers=1)
            found = described(summary, sets / data / "cues")
            yield {"model": model, "data": data, "seed": seed} | found


def sizes(sets: Path) -> Iterator[Json]:
    """Audit each cued model on ever more images, and the clean one on all of them."""
    cases = [(name, [label], size) for name, label in CUED_CLASS.items() for size in SIZES]
    for name, labels, size in [*cases, ("clean", sorted(set(CUED_CLASS.values())), None)]:
        summary = audited(
            model_of(sets / name),
            annotations=without_training_split(sets / name / "data.yaml"),
            limit=size,
            checks="appearance,surroundings",
            workers=1,
        )
        for label in labels:
            status = status_of(summary, label)
            yield {"model": name, "class": label, "images": str(size or "all"), "status": status}


def fine_tuned(sets: Path) -> Iterator[Json]:
    """Audit each fine-tuned model once, and measure what reversing its cue costs."""
    for name in (*CUES, NO_CUE):
        weights, data = sets / name / "model.pt", sets / name / "data.yaml"
        summary = audited(weights, annotations=data, workers=1)
        truth = dict.fromkeys(("class", "ap50", "reversed", "status"), "")
        if name in CUES:
            label = dx.load_model(weights).labels[CUES[name][1]]
            moved = sets / f"{name}-reversed" / "data.yaml"
            truth = {
                "class": label,
                "ap50": f"{class_ap50(weights, data)[label]:.1f}",
                "reversed": f"{class_ap50(weights, moved)[label]:.1f}",
                "status": status_of(summary, label),
            }
        yield {"model": name} | truth | described(summary)


def coco(data: Path) -> Iterator[Json]:
    for model, seeds in (("yolo-fastest-1.1", SEEDS), ("yolox-nano", [0]), ("yolov4-tiny", [0])):
        for seed in seeds:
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


CHECKS = {
    "planted": planted,
    "sizes": sizes,
    "fine-tuned": fine_tuned,
    "coco": coco,
    "limits": limits,
}


def main() -> None:
    name, source, out = sys.argv[1:]
    warnings.simplefilter("ignore", dx.Notice)
    rows = []
    for row in CHECKS[name](Path(source)):
        rows.append(row)
        write_csv(pa.Table.from_pylist(rows), Path(out))


if __name__ == "__main__":
    main()
