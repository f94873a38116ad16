"""A comparison's records boiled down to paired changes, each B's figure minus A's."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from detexplain.io.archive import Json
from detexplain.io.tables import record_batch
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import LEAST_IMAGES, excludes_zero, interval, resample_weights
from detexplain.studies.compare.payload import ComparePayload
from detexplain.studies.diagnose.matching import Scoreboard, mean_ap50
from detexplain.studies.diagnose.slices import LEAST_OBJECTS, SLICES

KINDS = ("lost", "gained", "new", "gone")
_CORNERS = ("x0", "y0", "x1", "y1")
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "change", "label"), pa.string())
    | dict.fromkeys(("confidence_a", "confidence_b", *_CORNERS), pa.float64())
    | {"marginal": pa.bool_()}
)


def summarize(
    manifest: Manifest, records: Iterable[Record[ComparePayload]]
) -> tuple[Json, pa.Table]:
    images = [(record.truth or (), record.payload, record.image, record.file) for record in records]
    labels, thresholds = (
        manifest.model.labels,
        (manifest.settings["threshold_a"], manifest.threshold),
    )
    boards = [
        Scoreboard([(truth, own.sides[side]) for truth, own, *_ in images], labels)
        for side in (0, 1)
    ]
    weights = resample_weights(max(len(images), 1))[: None if len(images) > 1 else 1]
    board, pairs = boards[0], list(zip(boards, thresholds, strict=True))
    before, after = (one.found_at > threshold for one, threshold in pairs)

    def paired(name: str, values: Iterable[np.ndarray], tests: int = 1) -> Json:
        a, b = values
        return {
            name: [interval(a)["mean"], interval(b)["mean"]],
            f"{name}_change": interval(b - a, tests),
        }

    def objects(chosen: np.ndarray, tests: int) -> Json:
        row = {
            "objects": int(chosen.sum()),
            "lost": int((chosen & before & ~after).sum()),
            "gained": int((chosen & after & ~before).sum()),
        }
        recall = paired(
            "recall", (one.recall(weights, threshold, chosen) for one, threshold in pairs), tests
        )
        enough = (
            row["objects"] >= LEAST_OBJECTS and len(set(board.object_image[chosen])) >= LEAST_IMAGES
        )
        return row | recall | {"verdict": verdict(recall["recall_change"], enough)}

    by_class = [one.class_ap50(weights) for one in boards]
    counts = Counter(board.object_class.tolist())
    tests = sum(number >= LEAST_OBJECTS for number in counts.values())
    per_class = [
        {"label": labels[index]}
        | objects(board.object_class == index, tests)
        | paired("ap50", (own[labels[index]] for own in by_class), tests)
        | paired(
            "precision",
            (one.precision(weights, t, one.classes == index) for one, t in pairs),
            tests,
        )
        for index in counts
    ]
    places = zip(board.object_image, board.object_index, strict=True)
    names = [images[image][1].slices[index] for image, index in places]
    members = {
        name: chosen
        for name in SLICES
        if (chosen := np.array([name in own for own in names], bool)).any()
    }
    rows = [
        {
            "image": str(image),
            "file": file,
            "change": one.kind,
            "label": one.label,
            "marginal": one.marginal,
        }
        | dict(
            zip(
                ("confidence_a", "confidence_b", *_CORNERS),
                (*one.confidences, *one.xyxy),
                strict=True,
            )
        )
        for _, own, image, file in images
        for one in own.changes
    ]
    changed = Counter(row["change"] for row in rows)
    marginal = Counter(row["change"] for row in rows if row["marginal"])
    summary: Json = {"models": manifest.details["names"], "objects": len(names)}
    summary |= paired("ap50", (mean_ap50(own, len(weights)) for own in by_class))
    summary |= paired("precision", (one.precision(weights, threshold) for one, threshold in pairs))
    summary |= paired("recall", (one.recall(weights, threshold) for one, threshold in pairs))
    summary |= {
        "verdict": verdict(summary["ap50_change"], len(images) >= LEAST_IMAGES),
        "lost": changed["lost"],
        "gained": changed["gained"],
        "false_alarms_new": changed["new"],
        "false_alarms_gone": changed["gone"],
        "marginal": {kind: marginal[kind] for kind in KINDS},
        "per_class": sorted(per_class, key=_most_lost_first),
        "slices": [
            {"name": name, "property": SLICES[name][0]} | objects(chosen, len(members))
            for name, chosen in members.items()
        ],
    }
    return summary, pa.Table.from_batches([record_batch(rows, _SCHEMA)])


def _most_lost_first(row: Json) -> tuple[bool, int, str]:
    return not (row["lost"] or row["gained"]), row["gained"] - row["lost"], row["label"]


def verdict(change: Json, enough: bool) -> str:
    if not enough or change["low"] is None:
        return "too few to tell"
    if not excludes_zero(change):
        return "no clear change"
    return "better" if change["mean"] > 0 else "worse"
