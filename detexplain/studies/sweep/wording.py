"""Presenting a sweep's summary as sections of text and tables."""

from dataclasses import replace

from detexplain.core.boxes import SIZES
from detexplain.report.sections import Chart, Section, count, interval_text
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.runs.summary import RunFacts
from detexplain.stats.bootstrap import BoxMean
from detexplain.studies.sweep.columns import COLUMNS, CONTROL
from detexplain.studies.sweep.rows import MethodResult, SweepSummary, Winner

_TITLES = {
    "deletion": "Deletion",
    "insertion": "Insertion",
    "mu_fidelity": "μFidelity",
    "pointing": "Pointing",
    "energy": "Energy in box",
}
_MEANINGS = {
    "deletion": "the mean score as the map's top pixels are hidden. Lower is better.",
    "insertion": "the mean score as the map's top pixels are shown. Higher is better.",
    "mu_fidelity": "how well the map's values foretell what hiding random cells costs.",
    "pointing": "how often the map's peak lies in the box.",
    "energy": "the share of the map that lies in the box.",
}


def column_title(column: str) -> str:
    """Return a metric column's title, with its fill and an arrow toward better values."""
    metric, fill = COLUMNS[column]
    return (
        _TITLES[metric]
        + ("" if fill == "black" else f", {fill}")
        + (" ↓" if metric == "deletion" else " ↑")
    )


def sections(summary: SweepSummary, facts: RunFacts) -> list[Section]:
    """Return the verdicts, and then the tables of quality, the curves and the cost."""
    text = f"The model “{facts.model}”: {summary.boxes:,} boxes in {facts.images:,} images."
    detector = summary.detector or {}
    if "accuracy" in detector:
        text += f" Its top-1 accuracy on them is {detector['accuracy']:.1%}."
    elif detector:
        text += f" Its AP is {100 * detector['ap']:.1f}, and its AP50 {100 * detector['ap50']:.1f}."
    if facts.images and not summary.boxes:
        text += " No detection was chosen: try a lower --threshold or other --classes."
    lines = [_verdict(winner) for winner in summary.winners]
    parts = [Section("Sweep", " ".join([text, *headline_notes(facts)]), lines=lines)]
    if summary.boxes:
        methods = {name: entry for name, entry in summary.methods.items() if entry.cost.boxes}
        parts += [
            *_quality(methods, summary.metrics),
            *(replace(section, tab="Curves") for section in _metrics(methods, summary)),
            replace(_cost(methods), tab="Cost"),
        ]
    return parts + closing_sections(facts)


def _verdict(winner: Winner) -> str:
    """Say whether the best method on a metric significantly beats its closest rival."""
    lead, title = winner.difference, column_title(winner.metric)
    best, second = (
        f"{name} (a control drawn from the box alone)" if name == CONTROL else name
        for name in (winner.best, winner.second)
    )
    if winner.metric.startswith("deletion"):  # where lower is better
        lead = BoxMean(-(lead.mean or 0), lead.high and -lead.high, lead.low and -lead.low)
    if winner.beyond_chance:
        return f"{title}: {best} beats {second} by {interval_text(lead)}, which is beyond chance."
    return (
        f"{title}: no clear winner. {best} is better than {second} by {interval_text(lead)}, "
        "which may be chance."
    )


def _metrics(methods: dict[str, MethodResult], summary: SweepSummary) -> list[Section]:
    """Return the section that defines the metrics and charts their mean curves."""
    columns = summary.metrics
    charts = []
    for column in columns:
        curves = {
            name: entry.metrics[column].curve or []
            for name, entry in methods.items()
            if entry.metrics[column].curve
        }
        if curves:
            axis = f"share of pixels {'hidden' if column.startswith('deletion') else 'shown'}"
            charts.append(Chart(column_title(column), axis, summary.fractions, curves))
    lines = [
        f"{_TITLES[name]}: {_MEANINGS[name]}"
        for name in dict.fromkeys(COLUMNS[c][0] for c in columns)
    ]
    text = "Hidden pixels are black, unless a column names another fill."
    return [Section("What the metrics mean", text, lines=lines, charts=charts)] if lines else []


def _cost(methods: dict[str, MethodResult]) -> Section:
    """Return the table of each method's passes and time."""
    header = (
        "method",
        "images",
        "boxes",
        "passes per map",
        "per image",
        "per box",
        "seconds per image",
    )
    counts = ("images", "boxes", "passes", "passes_per_image", "passes_per_box")
    rows = [
        (
            name,
            *(f"{getattr(entry.cost, key):,.0f}" for key in counts),
            f"{entry.cost.seconds_per_image:.1f}",
        )
        for name, entry in methods.items()
    ]
    return Section(
        "Cost", "Sampled methods share one set of passes among an image's boxes.", header, rows
    )


def _quality(methods: dict[str, MethodResult], columns: list[str]) -> list[Section]:
    """Return the tables of faithfulness, gain over the control, box size and location."""
    if not columns:
        return []
    text = "Means over boxes, with 95% intervals from resampling images."
    box_counts = {
        entry.metrics[column].boxes + entry.metrics[column].undefined
        for entry in methods.values()
        for column in columns
    }
    if len(box_counts) > 1:
        text += " Not all cover the same boxes, so compare them by their paired differences."
    if undefined := sum(entry.metrics[c].undefined for entry in methods.values() for c in columns):
        text += f" Undefined values left out: {undefined}."
    faithful = [column for column in columns if column not in ("pointing", "energy")]
    located = [column for column in columns if column not in faithful]

    def table(
        title: str, text: str, chosen: list[str], rows: list[tuple[str, ...]], *first: str
    ) -> list[Section]:
        header = ("method", *first, *map(column_title, chosen))
        return [Section(title, text, header, rows)] if chosen and rows else []

    def means(chosen: list[str]) -> list[tuple[str, ...]]:
        return [
            (name, *(interval_text(entry.metrics[c]) for c in chosen))
            for name, entry in methods.items()
        ]

    differences = [
        (
            name,
            *(interval_text(entry.metrics[c].minus_box_prior or BoxMean(), "+") for c in faithful),
        )
        for name, entry in methods.items()
        if name != CONTROL
    ]
    by_size: list[tuple[str, ...]] = []
    for size in SIZES:
        for name, entry in methods.items():
            boxes = max(entry.metrics[column].by_size[size].boxes for column in columns)
            if boxes:
                cells = [interval_text(entry.metrics[column].by_size[size]) for column in faithful]
                by_size.append((name, size, count(boxes, {"size": size}), *cells))
    paired = "Paired by box. An interval that holds 0 shows no gain over the box alone."
    return [
        *table("Faithfulness", text, faithful, means(faithful)),
        *table(f"Difference from {CONTROL}", paired, faithful, differences),
        *table(
            "By box size",
            "Small is under 32x32 pixels, and large is 96x96 or more.",
            faithful,
            by_size,
            "size",
            "boxes",
        ),
        *table("Location", f"{CONTROL} wins these by construction.", located, means(located)),
    ]
