"""Tables of the maps' faithfulness, regions and cues."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import numpy as np

from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.report.sections import interval_text
from detexplain.stats.bootstrap import BoxMean, mean_interval
from scripts.check_search import UNSEEN
from scripts.tables.stored import RESULTS, Table, column, read, share

_COLUMNS = {
    "deletion": "Deletion ↓",
    "insertion": "Insertion ↑",
    "mu_fidelity": "μFidelity ↑",
    "deletion_blur": "Deletion, blur ↓",
    "insertion_blur": "Insertion, blur ↑",
    "deletion_unseen": "Deletion, unseen ↓",
    "insertion_unseen": "Insertion, unseen ↑",
}
MAIN = ("deletion", "insertion", "mu_fidelity", "insertion_unseen")
_GAP = "gap_unseen"
_RIVALS = {
    "hsic:budget=1536": "`hsic` at 1,536",
    "drise:budget=8000:grid=7": "RISE at 8,000",
    "sobol:budget=3264": "Sobol at 3,264",
    "Integrated Gradients": "Integrated Gradients",
}


def _metric(rows: list[Json], name: str) -> np.ndarray:
    if name == _GAP:
        return _metric(rows, "insertion_unseen") - _metric(rows, "deletion_unseen")
    if name.endswith("_unseen"):
        return np.mean([column(rows, name.replace("unseen", fill)) for fill in UNSEEN], axis=0)
    return column(rows, name)


def means(rows: list[Json], minus: list[Json] | None = None) -> Json:
    """With intervals over images. A difference is paired by box."""
    images, means = np.array([row["image"] for row in rows]), {}
    by_box = {(row["image"], row["box"]): row for row in minus or ()}
    for name in (*_COLUMNS, _GAP):
        values = _metric(rows, name)
        if minus:
            values = values - _metric([by_box[row["image"], row["box"]] for row in rows], name)
        means[name] = asdict(mean_interval(values, images))
    return means


def searched(model: str, folder: str = "parts") -> list[Json]:
    """Return a model's rows for the default method, or for `hsic-search` in the folder "search"."""
    return read(RESULTS / folder / f"{model}.csv")


def sum_up_baselines(path: Path) -> None:
    rows, ours = read(path), searched("yolo-fastest-1.1")
    methods = {
        m: [r for r in rows if r["method"] == m]
        for m in dict.fromkeys(r["method"] for r in rows)
        if m != "hsic-search"  # an earlier revision
    }
    summary = {
        name: {
            "passes": float(column(theirs, "passes").mean()),
            "means": means(theirs),
            "ours_minus": means(ours, theirs),
            "hsic_minus": means(methods["hsic"], theirs),
        }
        for name, theirs in methods.items()
    }
    write_text(RESULTS / "search" / "baselines.json", json.dumps(summary, indent=1) + "\n")


def baselines() -> Json:
    return json.loads((RESULTS / "search" / "baselines.json").read_text("utf-8"))


def faithfulness(columns: Sequence[str], show: Callable[[BoxMean], str]) -> Table:
    methods = {}
    for name, folder in (("`hsic-parts`, the default", "parts"), ("`hsic-search`", "search")):
        ours = searched("yolo-fastest-1.1", folder)
        methods[name] = {"passes": column(ours, "passes").mean(), "means": means(ours)}
    methods |= {f"`{name}`": baseline for name, baseline in baselines().items()}
    rows = [
        (name, f"{entry['passes']:,.0f}", *(show(BoxMean(**entry["means"][c])) for c in columns))
        for name, entry in methods.items()
    ]
    return [("Method", "Passes behind a map", *map(_COLUMNS.__getitem__, columns)), *rows]


def differences() -> Table:
    ours, search = (searched("yolo-fastest-1.1", folder) for folder in ("parts", "search"))
    gaps = {"hsic-search": means(ours, search)}
    gaps |= {name: baseline["ours_minus"] for name, baseline in baselines().items()}
    rows = [
        (f"`{name}`", *(interval_text(BoxMean(**gap[c]), "+") for c in _COLUMNS))
        for name, gap in gaps.items()
    ]
    return [("The default minus", *_COLUMNS.values()), *rows]


def papers_claims() -> Table:
    columns, references = MAIN[:3], baselines()
    rows = [
        (
            f"`{name}`",
            *(interval_text(BoxMean(**references[name]["hsic_minus"][c]), "+") for c in columns),
        )
        for name in ("drise", "kernelshap")
    ]
    return [("`hsic` minus", *map(_COLUMNS.__getitem__, columns)), *rows]


def regions() -> Table:
    def cells(rows: list[Json]) -> list[str]:
        cells = [str(len(rows)), f"{column(rows, 'passes').mean():.0f}"]
        for region in ("keeps", "ends", "cues"):
            holds = np.prod([column(rows, f"{region}_{fill}") for fill in UNSEEN], axis=0)
            cells.append(f"{np.sum(~np.isnan(holds))} / {np.nansum(holds):.0f}")
        return [*cells, f"{np.nanmedian(column(rows, 'ends_of_box')):.0%}"]

    given = (f"`{region}`: given / holds" for region in ("keeps", "ends", "cues"))
    return [
        ("Method", "Boxes", "Passes behind a map", *given, "Median `ends`, of its box's area"),
        ("`hsic-parts`", *cells(searched("yolo-fastest-1.1"))),
        ("`hsic-search`", *cells(searched("yolo-fastest-1.1", "search"))),
    ]


def _cued(path: str) -> dict[tuple[str, ...], list[Json]]:
    rows = read(RESULTS / "cues" / path)
    groups = groupby(rows, lambda row: (row["method"], row["model"], row["data"]))
    return {key: list(group) for key, group in groups}


def cues() -> Table:
    lines = [
        (
            f"`{model}`",
            data,
            str(len(rows)),
            share(rows, lambda row: float(row["covered"]) >= 0.5),
            share(rows, lambda row: row["cues"] != "0" and float(row["covered"]) < 0.5),
        )
        for (_, model, data), rows in _cued("default.csv").items()
    ]
    return [("Network", "Photos with a", "Boxes", "`cues` covers it", "Another cue only"), *lines]


def ground_truth() -> Table:
    groups = _cued("methods.csv")
    sets = [("stamp", "stamp"), ("ruler", "ruler"), ("clean", "stamp"), ("clean", "ruler")]
    lines = [
        (
            f"`{method}`",
            f"{column(groups[method, *sets[0]], 'passes').mean():,.0f}",
            *(
                f"{column(rows, 'peak_on_cue').sum():.0f} of {len(rows)}"
                for rows in (groups[method, *pair] for pair in sets)
            ),
        )
        for method in dict.fromkeys(key[0] for key in groups)
    ]
    uses = "Stamp, used ↑", "Ruler, used ↑", "Stamp, unused ↓", "Ruler, unused ↓"
    return [("Method", "Passes", *uses), *lines]


def classifiers() -> Table:
    lines = []
    for path in sorted(RESULTS.glob("classifiers/*.csv")):
        rows = read(path)
        for method in dict.fromkeys(row["method"] for row in rows if row["method"] != "box-prior"):
            its = [row for row in rows if row["method"] == method]
            figures = (f"{np.nanmean(column(its, name)):.3f}" for name in MAIN[:3])
            passes, name = f"{column(its, 'passes').mean():,.0f}", method.partition(":")[0]
            lines.append(
                (path.stem, str(len(its)), name.replace("drise", "RISE"), passes, *figures)
            )
    return [("Model", "Images", "Method", "Passes", *map(_COLUMNS.__getitem__, MAIN[:3])), *lines]


def classifier_claims() -> Table:
    """Pooled over the models that ran at the paper's budgets, with an image as the unit."""
    by_method = defaultdict(list)
    for path in sorted(RESULTS.glob("classifiers/*.csv")):
        for row in read(path):
            by_method[row["method"]].append(row | {"model": path.stem})
    ours, lines = {(row["image"], row["model"]): row for row in by_method["hsic"]}, []
    for method, name in _RIVALS.items():
        theirs = by_method[method]
        paired = [ours[row["image"], row["model"]] for row in theirs]
        images = np.array([row["image"] for row in theirs])
        gaps = (mean_interval(column(paired, c) - column(theirs, c), images) for c in MAIN[:3])
        lines.append((name, str(len(theirs)), *(interval_text(gap, "+") for gap in gaps)))
    return [("`hsic` at 764 minus", "Maps", *map(_COLUMNS.__getitem__, MAIN[:3])), *lines]


def stability() -> Table:
    agreement = column(searched("yolo-fastest-1.1"), "agreement")
    return [
        ("Boxes", "Mean correlation", "Boxes under 0.6"),
        (
            str(len(agreement)),
            f"{agreement.mean():.2f}",
            f"{(agreement < 0.6).sum()} ({(agreement < 0.6).mean():.1%})",
        ),
    ]


def why_not() -> Table:
    """Return how often hiding the named parts halved a wrong class's confidence, for each model."""
    lines = []
    for path in sorted(RESULTS.glob("why-not/*.csv")):
        rows = read(path)
        is_halved = (column(rows, f"after_{f}") <= column(rows, "before") / 2 for f in UNSEEN)
        halved = (f"{which.sum()} ({which.mean():.0%})" for which in is_halved)
        size = f"{np.median(column(rows, 'share')):.0%}"
        lines.append(
            (path.stem, str(len(rows)), share(rows, lambda row: row["named"] == "1"), size, *halved)
        )
    fills = (f"Halved, under `{fill}`" for fill in UNSEEN)
    return [("Model", "Wrong classes", "Parts outlined", "Median share of the box", *fills), *lines]
