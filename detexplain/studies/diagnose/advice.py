"""The advice, the headline and what needs training, in words."""

from detexplain.core.boxes import SIZES
from detexplain.evaluation.slices import objects_called
from detexplain.io.archive import Json

MAX_ADVICE = 5
_VERBS = {
    "size": "Change the input size",
    "tiles": "Also run on tiles",
    "resize": "Resize the other way",
    "channels": "Swap the red and blue channels",
    "nms": "Change the overlap that NMS allows",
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
        f"{-100 * row['mean']:.0f} points on {size} objects"
        for size, row in changes
        if (row["high"] or 0) < 0
    ]
    price = f", though recall falls by {' and '.join(losses)}" if losses else ""
    return f"{_VERBS[trial['kind']]} with {flags}: {gain}, {cost}{price}."


def headline(summary: Json, threshold: float) -> str:
    """How well the model does, and the one property that most of its misses share."""
    if not summary["images"]:
        return "This run is empty: it holds no finished image."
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
    worse = [row for row in summary["slices"] if row["verdict"] == "worse"]
    if not worse:
        return f"{text} No size, shape or lighting stands out."
    worst = min(worse, key=lambda row: row["gap"]["mean"] * row["objects"])
    share = (worst["objects"] - worst["found"]) / sum(summary["misses"].values())
    where = f" in {summary['sizes_in']}" if worst["name"] in SIZES else ""
    return (
        f"Its main problem is {objects_called(worst['name'])} ({worst['meaning']}{where}): "
        "it misses "
        f"{1 - worst['recall']:.0%} of them, and they are {share:.0%} of all its misses. {text}"
    )


def for_training(summary: Json) -> list[str]:
    """Weaknesses that are beyond chance, and that no tried change removes."""
    lines = []
    tried = [t for t in summary["trials"] if t.get("recall_change")]
    for row in summary["slices"]:
        if row["verdict"] != "worse":
            continue
        name = row["name"]
        text = (
            f"{objects_called(name).capitalize()}: it finds {row['recall']:.0%} of "
            f"{row['objects']:,}"
        )
        if name not in SIZES:
            lines.append(
                f"{text}, {-100 * row['gap']['mean']:.0f} points fewer than others of their size."
            )
            continue
        gains = [
            (t["recall_change"][name]["mean"], " ".join(t["flags"]))
            for t in tried
            if name in t["recall_change"]
        ]
        gain, flags = max(gains, default=(0, ""))
        if row["recall"] + gain < row["recall"] - row["gap"]["mean"] - 0.1:
            best = (
                f", and the best trial for them ({flags}) adds {100 * gain:.0f} points"
                if gain > 0
                else ""
            )
            lines.append(f"{text}{best}. Train with more of them, or at another input size.")
    if weak := [row for row in summary["per_class"] if row["verdict"] == "worse"][:5]:
        named = ", ".join(f"{row['label']} ({row['found']} of {row['objects']})" for row in weak)
        lines.append(f"Classes found less often than others of their size: {named}.")
    if pairs := [row for row in summary["confusions"] if row["count"] >= 3][:3]:
        named = ", ".join(
            f"{row['truth']} called {row['predicted']} ({row['count']} times)" for row in pairs
        )
        lines.append(f"Check the labels of these, or add examples that tell them apart: {named}.")
    return lines
