"""A diagnosis in words and tables."""

from detexplain.io.archive import Json
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.report.sections import Section, percent
from detexplain.runs.run import failure_sections
from detexplain.studies.diagnose.errors import TYPES

TYPE_NAMES = {
    "class": "wrong class",
    "localization": "bad box",
    "both": "wrong class and bad box",
    "duplicate": "duplicate",
    "background": "false alarm",
    "missed": "missed",
}


def title(case: Json) -> str:
    predicted, truth = case["predicted"], case["truth"]
    if not predicted:
        return f"{truth['label']}, not found"
    said = f"{predicted['label']} {predicted['confidence']:.2f}"
    also = "also " if case["intervention"]["goal"] == "remove" else ""
    return f"{truth['label']} {also}called {said}" if case["type"] in ("class", "both") else said


def findings(case: Json) -> list[str]:
    """What the maps and the intervention showed, a sentence each."""
    lines = []
    if missed := case["missed"]:
        weakest = f", and its weakest factor is {missed['weakest']}" if missed["weakest"] else ""
        lines.append(f"It was {missed['status']}: confidence {missed['confidence']:.2f}{weakest}.")
    if case["outside"] is not None:
        lines.append(f"{case['outside']:.0%} of the blame lies outside the box.")
    if case["objects"]:
        named = ", ".join(f"{one['label']} ({one['share']:.0%})" for one in case["objects"])
        lines.append(f"It falls on other annotated objects: {named}.")
    return lines


def outcome(case: Json) -> str:
    check = case["intervention"]
    if not check["tries"]:
        return "Nothing found fixes this: no region pushes toward the error."
    before, after = (
        f"{one['label']} {one['confidence']:.2f}" if one["label"] else "nothing"
        for one in (check["before"], check["after"])
    )
    change = f"{percent(check['area'])} turns {before} into {after}"
    if check["fixed"]:
        text = f"Hiding {change}: the true class wins on its box, and the error is fixed."
    elif check["removed"]:
        text = f"Hiding {change}, which removes the extra box."
    else:
        text = f"Nothing found fixes this (tries: {check['tries']}). At best, hiding {change}."
    return (
        f"{text} Random regions of the same sizes, with as many tries, succeed in "
        f"{check['random_successes']} of {check['random_rounds']} rounds."
    )


def sections(summary: Json) -> list[Section]:
    threshold = summary["settings"]["threshold"]
    text = f"{summary['model']} on {summary['images']:,} images"
    if summary["ap50"] is not None:
        text += f": AP50 {100 * summary['ap50']:.1f}, AP {100 * summary['ap']:.1f}"
    worst = max(TYPES, key=summary["ap50_cost"].get)
    text += f". The costliest errors: {TYPE_NAMES[worst]}." if summary["ap50_cost"][worst] else "."
    errors = [
        (
            TYPE_NAMES[k],
            f"{100 * summary['ap50_cost'][k]:.1f}",
            f"{summary['errors'][k]:,}",
            f"{summary['errors_at_threshold'][k]:,}",
        )
        for k in TYPES
    ]
    confused = [
        (one["truth"], one["predicted"], str(one["count"])) for one in summary["confusions"][:10]
    ]
    checks = [
        (
            TYPE_NAMES[one["type"]],
            one["goal"],
            str(one["cases"]),
            f"{one['blamed']:.0%}",
            f"{one['random']:.0%}",
        )
        for one in summary["interventions"]
    ]
    classes = [
        (
            one["label"],
            str(one["cases"]),
            "-" if one["outside"] is None else f"{one['outside']:.0%}",
            ", ".join(f"{label} ({count})" for label, count in one["objects"].items()) or "-",
        )
        for one in summary["classes"]
    ]
    found = [
        Section(
            "Errors",
            " ".join([text, *summary["notes"]]),
            (
                "type",
                "AP50 lost",
                f"at confidence {AP_THRESHOLD:g}",
                f"at confidence {threshold:g}",
            ),
            errors,
        ),
        Section(
            "Most confused classes",
            f"At confidence {threshold:g}.",
            ("true", "called", "boxes"),
            confused,
        ),
        Section(
            "Interventions",
            "How often hiding a region makes the true class win, or removes a merely extra box.",
            ("type", "goal", "explained", "blamed region", "random regions"),
            checks,
        ),
        Section(
            "By class",
            "Over the explained errors only.",
            ("class", "explained", "blame outside the box", "other objects blamed (errors)"),
            classes,
        ),
    ]
    return [section for section in found if section.rows] + failure_sections(summary)
