"""What to change: the trials' gains, and those of them that are beyond chance."""

from collections import Counter

import numpy as np

from detexplain.core.boxes import SIZES
from detexplain.io.archive import Json
from detexplain.stats.bootstrap import LEAST_IMAGES, interval, resample_weights
from detexplain.studies.diagnose.matching import Scoreboard, mean_ap50
from detexplain.studies.diagnose.overview import Overview, ScoredImage

MAX_ADVICE = 5
_LEAST_GAIN = 0.005  # a smaller one is not worth a change, however sure
_VERBS = {
    "size": "Change the input size",
    "tiles": "Also run on tiles",
    "resize": "Resize the other way",
    "channels": "Swap the red and blue channels",
    "nms": "Change the overlap that NMS allows",
}


def measure_trials(images: list[ScoredImage], overview: Overview, details: Json) -> list[Json]:
    """A row for each change that was tried, and for each kind that was skipped."""
    planned = {
        key.removeprefix("trial "): one for key, one in details.items() if key.startswith("trial ")
    }
    per_kind = Counter(one["kind"] for one in planned.values())
    rows = []
    for flags, plan in planned.items():
        tried = [number for number, image in enumerate(images) if flags in image.trials]
        if tried:
            row = {
                "kind": plan["kind"],
                "flags": flags.split(),
                "metric": "AP50",
                "images": len(tried),
            }
            gain = _gain(
                [images[n] for n in tried],
                flags,
                overview,
                np.isin(overview.board.object_image, tried),
                per_kind[plan["kind"]],
            )
            rows.append(
                row | gain | {"passes": plan["passes"], "pixels": plan["pixels"], "skipped": None}
            )
    best = overview.threshold_curve()["best"] if details.get("threshold trial") else None
    if best:
        rows.append(
            {
                "kind": "threshold",
                "flags": ["--threshold", f"{best['threshold']:g}"],
                "metric": "F1",
                "images": len(images),
            }
            | _judged(best["f1"], best["gain"], len(images))
            | {"recall_change": {}, "passes": 1, "pixels": 1.0, "skipped": None}
        )
    for key, reason in details.items():
        if key.startswith("skipped "):
            row = {
                "kind": key.removeprefix("skipped "),
                "flags": [],
                "advised": False,
                "skipped": reason,
            }
            rows.append(row | dict.fromkeys(("gain", "low", "high")))
    return rows


def _gain(
    images: list[ScoredImage], flags: str, overview: Overview, objects: np.ndarray, tests: int
) -> Json:
    labels, threshold, weights = (
        overview.board.labels,
        overview.threshold,
        resample_weights(len(images)),
    )
    before = Scoreboard([(one.truth, one.matches) for one in images], labels)
    after = Scoreboard([(one.truth, one.trials[flags]) for one in images], labels)
    old, new = (mean_ap50(board.class_ap50(weights), len(weights)) for board in (before, after))
    change = {}
    for size in SIZES:
        if (chosen := overview.members[size][objects]).any():
            first, second = (board.recall(weights, threshold, chosen) for board in (before, after))
            change[size] = interval(second - first, len(SIZES))
    return _judged(interval(new)["mean"], interval(new - old, tests), len(images)) | {
        "recall_change": change
    }


def _judged(value: float | None, gain: Json, images: int) -> Json:
    sure = images >= LEAST_IMAGES and gain["low"] is not None and gain["low"] > 0
    return {
        "value": value,
        "gain": gain["mean"],
        "low": gain["low"],
        "high": gain["high"],
        "advised": bool(sure and gain["mean"] >= _LEAST_GAIN),
    }


def advise(trials: list[Json], curve: Json) -> list[Json]:
    """The best of each kind. A new threshold only trades errors, so it comes after real gains."""
    best: dict[str, Json] = {}
    for trial in sorted(
        (t for t in trials if t["advised"]), key=lambda t: (t["metric"] != "AP50", -t["gain"])
    ):
        best.setdefault(trial["kind"], trial)
    keys = ("flags", "gain", "low", "high", "metric", "passes", "pixels", "images")
    return [
        {"kind": kind, "text": _sentence(trial, curve)} | {key: trial[key] for key in keys}
        for kind, trial in list(best.items())[:MAX_ADVICE]
    ]


def _sentence(trial: Json, curve: Json) -> str:
    old, new = 100 * (trial["value"] - trial["gain"]), 100 * trial["value"]
    gain = (
        f"{trial['metric']} goes from {old:.1f} to {new:.1f} on {trial['images']:,} images "
        f"({100 * trial['gain']:+.1f}, interval {100 * trial['low']:+.1f} to "
        f"{100 * trial['high']:+.1f})"
    )
    flags = " ".join(trial["flags"])
    if trial["kind"] == "threshold":
        best = curve["best"]
        return (
            f"Change the threshold with {flags}: {gain}, with recall {best['recall']:.0%} and "
            f"precision {best['precision']:.0%}, at no extra pass."
        )
    cost = "at no extra pass"
    if trial["kind"] == "tiles":
        cost = f"at {trial['passes']} passes per image"
    elif trial["kind"] == "size":
        cost += f" but {trial['pixels']:.1f} times the pixels"
    changes = trial["recall_change"].items()
    losses = [
        f"{-100 * one['mean']:.0f} points on {size} objects"
        for size, one in changes
        if (one["high"] or 0) < 0
    ]
    price = f", though recall falls by {' and '.join(losses)}" if losses else ""
    return f"{_VERBS[trial['kind']]} with {flags}: {gain}, {cost}{price}."


def headline(summary: Json, threshold: float) -> str:
    """How well the model does, and the one property that most of its misses share."""
    if summary["recall"] is None:
        return "No true box is of a class that the model has."
    text = (
        f"At confidence {threshold:g} it finds {summary['recall']:.0%} of the "
        f"{summary['objects']:,} objects"
    )
    text += (
        "."
        if summary["precision"] is None
        else f", and {summary['precision']:.0%} of its boxes are right."
    )
    if not summary["enough_data"]:
        return f"{text} That is too little data to tell what it fails on."
    worse = [one for one in summary["slices"] if one["verdict"] == "worse"]
    if not worse:
        return f"{text} No size, shape or lighting stands out."
    worst = min(worse, key=lambda one: one["gap"]["mean"] * one["objects"])
    share = (worst["objects"] - worst["found"]) / sum(summary["misses"].values())
    where = f" in {summary['sizes_in']}" if worst["name"] in SIZES else ""
    return (
        f"Its main problem is {objects_called(worst['name'])} ({worst['meaning']}{where}): "
        "it misses "
        f"{1 - worst['recall']:.0%} of them, and they are {share:.0%} of all its misses. {text}"
    )


def objects_called(name: str) -> str:
    return f"objects {name}" if name == "cut by the edge" else f"{name} objects"


def for_training(summary: Json) -> list[str]:
    """Weaknesses that are beyond chance, and that no tried change removes."""
    lines = []
    tried = [t for t in summary["trials"] if t.get("recall_change")]
    for one in summary["slices"]:
        if one["verdict"] != "worse":
            continue
        name = one["name"]
        text = (
            f"{objects_called(name).capitalize()}: it finds {one['recall']:.0%} of "
            f"{one['objects']:,}"
        )
        if name not in SIZES:
            lines.append(
                f"{text}, {-100 * one['gap']['mean']:.0f} points fewer than others of their size."
            )
            continue
        gains = [
            (t["recall_change"][name]["mean"], " ".join(t["flags"]))
            for t in tried
            if name in t["recall_change"]
        ]
        gain, flags = max(gains, default=(0, ""))
        if one["recall"] + gain < one["recall"] - one["gap"]["mean"] - 0.1:
            best = (
                f", and the best trial for them ({flags}) adds {100 * gain:.0f} points"
                if gain > 0
                else ""
            )
            lines.append(f"{text}{best}. Train with more of them, or at another input size.")
    if weak := [one for one in summary["per_class"] if one["verdict"] == "worse"][:5]:
        named = ", ".join(f"{one['label']} ({one['found']} of {one['objects']})" for one in weak)
        lines.append(f"Classes found less often than others of their size: {named}.")
    if pairs := [one for one in summary["confusions"] if one["count"] >= 3][:3]:
        named = ", ".join(
            f"{one['truth']} called {one['predicted']} ({one['count']} times)" for one in pairs
        )
        lines.append(f"Check the labels of these, or add examples that tell them apart: {named}.")
    return lines
