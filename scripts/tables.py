"""Write the docs' tables from the per-box results in results/.

    python -m scripts.tables [--baselines BOXES.csv]

A table lies between `<!-- table: NAME -->` and `<!-- end -->`. With `--baselines`, a table of the
other methods' per-box results is first summed up again in results/search/baselines.json.
"""

import argparse
import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.report.sections import interval_text
from detexplain.stats.bootstrap import mean_interval
from detexplain.stats.correlation import correlation
from scripts.benchmarks.rows import ROWS, Figures
from scripts.check_causes import PLANTED
from scripts.check_search import UNSEEN

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
Table = Sequence[Sequence[str]]  # with its header first
_COLUMNS = {
    "deletion": "Deletion ↓",
    "insertion": "Insertion ↑",
    "mu_fidelity": "μFidelity ↑",
    "deletion_blur": "Deletion, blur ↓",
    "insertion_blur": "Insertion, blur ↑",
    "deletion_unseen": "Deletion, unseen ↓",
    "insertion_unseen": "Insertion, unseen ↑",
}
_MAIN = ("deletion", "insertion", "mu_fidelity", "insertion_unseen")
_GAP = "gap_unseen"
_RIVALS = {
    "hsic:budget=1536": "`hsic` at 1,536",
    "drise:budget=8000:grid=7": "RISE at 8,000",
    "sobol:budget=3264": "Sobol at 3,264",
    "Integrated Gradients": "Integrated Gradients",
    "hsic-search": "The default",
}
_ERRORS = {"class": "Wrong class", "localization": "Bad box"}


def read(*paths: Path) -> list[Json]:
    return [row for path in paths for row in csv.DictReader(path.read_text("utf-8").splitlines())]


def column(rows: list[Json], name: str) -> np.ndarray:
    if name == _GAP:
        return column(rows, "insertion_unseen") - column(rows, "deletion_unseen")
    if name.endswith("_unseen"):
        return np.mean([column(rows, name.replace("unseen", fill)) for fill in UNSEEN], axis=0)
    return np.array([float(row[name] or "nan") for row in rows])


def means(rows: list[Json], minus: list[Json] | None = None) -> Json:
    """With intervals over images. A difference is paired by box."""
    images, means = np.array([row["image"] for row in rows]), {}
    by_box = {(row["image"], row["box"]): row for row in minus or ()}
    for name in (*_COLUMNS, _GAP):
        values = column(rows, name)
        if minus:
            values = values - column([by_box[row["image"], row["box"]] for row in rows], name)
        means[name] = mean_interval(values, images)
    return means


def searched(model: str) -> list[Json]:
    return read(RESULTS / "search" / f"{model}.csv")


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


def faithfulness(columns: Sequence[str], show: Callable[[Json], str]) -> Table:
    ours = searched("yolo-fastest-1.1")
    methods = {
        "`hsic-search`, the default": {
            "passes": column(ours, "passes").mean(),
            "means": means(ours),
        }
    }
    methods |= {f"`{name}`": baseline for name, baseline in baselines().items()}
    rows = [
        (name, f"{entry['passes']:,.0f}", *(show(entry["means"][c]) for c in columns))
        for name, entry in methods.items()
    ]
    return [("Method", "Passes behind a map", *map(_COLUMNS.__getitem__, columns)), *rows]


def differences() -> Table:
    rows = [
        (
            f"`{name}`",
            *(interval_text(baseline["ours_minus"][c], "+") for c in _COLUMNS),
        )
        for name, baseline in baselines().items()
    ]
    return [("The default minus", *_COLUMNS.values()), *rows]


def papers_claims() -> Table:
    columns, references = _MAIN[:3], baselines()
    rows = [
        (f"`{name}`", *(interval_text(references[name]["hsic_minus"][c], "+") for c in columns))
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
        ("Model", "Boxes", "Passes behind a map", *given, "Median `ends`, of its box's area"),
        ("YOLO-Fastest", *cells(searched("yolo-fastest-1.1"))),
        ("YOLOv4-tiny", *cells(searched("yolov4-tiny"))),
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
            _share(rows, lambda row: float(row["covered"]) >= 0.5),
            _share(rows, lambda row: row["cues"] != "0" and float(row["covered"]) < 0.5),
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
            figures = (f"{np.nanmean(column(its, name)):.3f}" for name in _MAIN[:3])
            passes, name = f"{column(its, 'passes').mean():,.0f}", method.partition(":")[0]
            lines.append(
                (path.stem, str(len(its)), name.replace("drise", "RISE"), passes, *figures)
            )
    return [("Model", "Images", "Method", "Passes", *map(_COLUMNS.__getitem__, _MAIN[:3])), *lines]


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
        gaps = (mean_interval(column(paired, c) - column(theirs, c), images) for c in _MAIN[:3])
        lines.append((name, str(len(theirs)), *(interval_text(gap, "+") for gap in gaps)))
    return [("`hsic` at 764 minus", "Maps", *map(_COLUMNS.__getitem__, _MAIN[:3])), *lines]


def stability() -> Table:
    said, agreed = (
        column(searched("yolo-fastest-1.1"), name) for name in ("stability", "agreement")
    )
    names = "Lowest third", "Middle third", "Highest third"
    groups = dict(zip(names, np.array_split(np.argsort(said), 3), strict=True))
    return [
        ("Boxes, by `stability`", "Mean `stability`", "Mean agreement with another seed"),
        *(
            (name, f"{said[rows].mean():.2f}", f"{agreed[rows].mean():.2f}")
            for name, rows in groups.items()
        ),
        (
            f"All (the two correlate at {correlation(said, agreed):.2f})",
            f"{said.mean():.2f}",
            f"{agreed.mean():.2f}",
        ),
    ]


def _share(rows: list[Json], test: Callable[[Json], bool]) -> str:
    count = sum(map(test, rows))
    return f"{count} ({count / len(rows):.0%})"


def _confirmed(row: Json) -> bool:
    return row["cause"] not in ("borderline", "unknown")


def real_causes() -> Table:
    rows = [
        row
        for row in read(*sorted(RESULTS.glob("causes/*.csv")))
        if row["check"] not in (*PLANTED, "sticker")
    ]
    groups: dict[str, list[Json]] = {name: [] for name in (*_ERRORS.values(), "Other types")}
    for row in rows:
        groups[_ERRORS.get(row["check"], "Other types")].append(row)
    lines = [
        (
            name,
            str(len(some)),
            _share(some, _confirmed),
            " / ".join(
                f"{np.nanmean(column(some, key)):.0%}" for key in ("later", "later_unedited")
            ),
            _share(some, lambda row: row["sham"] == "1"),
            f"{column(some, 'passes').mean():.0f} / {column(some, 'passes').max():.0f}",
        )
        for name, some in groups.items()
    ]
    return [
        (
            "Error",
            "Errors",
            "Cause confirmed",
            "Later views fixed: edit / no edit",
            "Sham confirmed",
            "Passes: mean / most",
        ),
        *lines,
    ]


def group_causes() -> Table:
    def best(fault: str, ids: str) -> str:
        its = [row for row in rows if (row["fault"], row["ids"]) == (fault, ids)]
        row = max(its, key=lambda row: int(row["fixed"]) - int(row["fixed_unedited"]))
        text = f"{row['group']}, {row['edit']}: {row['fixed']} of {row['errors']}"
        return f"**{text}**" if row["confirmed"] == "True" else text

    rows = read(RESULTS / "groups.csv")
    faults = dict.fromkeys(row["fault"] for row in rows)
    lines = [(fault, best(fault, "odd"), best(fault, "even")) for fault in faults]
    return [("Done to every photo", "Odd ids", "Even ids"), *lines]


def planted_causes() -> Table:
    def named(row: Json) -> bool:
        if row["check"] != "sticker":
            return row["cause"] == PLANTED[row["check"]]
        return row["cause"] == "region" and float(row["held"]) >= 0.9 and float(row["area"]) <= 0.03

    rows = read(*sorted(RESULTS.glob("causes/*.csv")))
    groups = {
        name.capitalize(): [r for r in rows if r["check"] == name] for name in (*PLANTED, "sticker")
    }
    lines = [
        (
            name,
            str(len(some)),
            _share(some, named),
            _share(some, lambda row: _confirmed(row) and not named(row)),
        )
        for name, some in groups.items()
    ]
    return [("Planted fault", "Errors", "Named rightly", "Named wrongly"), *lines]


def label_review() -> Table:
    keys = "ours", "cleanlab", "ours_by_image", "cleanlab_by_image"
    files = sorted(RESULTS.glob("label-review/*.csv"))
    lines = [
        (path.stem, *(f"{column(read(path), key).mean():.0%}" for key in keys)) for path in files
    ]
    return [("Model", "Top 20 boxes: ours", "cleanlab", "Top 20 images: ours", "cleanlab"), *lines]


def benchmark(row: str) -> Table:
    stored = json.loads((RESULTS / "benchmarks.json").read_text("utf-8"))
    return list(ROWS[row][1](Figures(stored["results"])))


def verdicts() -> Table:
    rows = read(RESULTS / "verdicts.csv")
    recalls = sorted({row["recall"] for row in rows})

    def cell(family: str, recall: str) -> str:
        chosen = [row for row in rows if (row["family"], row["recall"]) == (family, recall)]
        count, runs = (sum(int(row[key]) for row in chosen) for key in ("verdicts", "runs"))
        return f"{count / runs:.1%} of {runs}" if runs else ""

    first, *families = dict.fromkeys(row["family"] for row in rows)
    return [
        ["Runs with a verdict", *(f"Recall {recall}" for recall in recalls)],
        *([family, *(cell(family, recall) for recall in recalls)] for family in (*families, first)),
    ]


def audits(*names: str) -> Table:
    rows = read(*(RESULTS / "audit" / f"{name}.csv" for name in names))
    lines = []
    for (model, data), seeds in groupby(rows, lambda row: (row["model"], row["data"])):
        runs = list(seeds)
        named = Counter(run["named"] or "none" for run in runs)
        crops, on_cue = (int(column(runs, key).sum()) for key in ("crops", "crops_on_cue"))
        recalls = [
            f"{float(runs[0][key]):.0%}" for key in ("recall", "reversed") if runs[0].get(key)
        ]
        lines.append(
            (
                f"`{model}`" + ("" if data == model else f" on `{data}`"),
                *([" / ".join(recalls)] if "recall" in runs[0] else []),
                ", ".join(f"{text} ({count})" for text, count in named.items()),
                str(np.count_nonzero(column(runs, "stops"))),
                f"{on_cue} of {crops}" if crops else "",
                f"{column(runs, 'passes').max():,.0f}",
            )
        )
    truth = ["Recall: as trained / cue reversed"] if "recall" in rows[0] else []
    return [
        (
            "Model",
            *truth,
            "Cue named (seeds)",
            "Seeds with a `stop`",
            "Crops on the cue",
            "Most passes",
        ),
        *lines,
    ]


def twins() -> Table:
    rows = read(RESULTS / "audit" / "twins.csv")
    lines = []
    for shared, of_shared in groupby(rows, lambda row: row["shared"]):
        kinds = list(of_shared)
        shares = (f"{int(row['found']) / int(row['planted']):.0%}" for row in kinds)
        false, unrelated = (int(column(kinds, key).sum()) for key in ("false", "unrelated"))
        lines.append((shared, *shares, f"{false} of {unrelated}"))
    return [("All photos share", *(row["twin"].capitalize() for row in kinds), "False"), *lines]


def twins_scale() -> Table:
    rows = read(RESULTS / "audit" / "twins-scale.csv")
    lines = [
        (
            *(f"{int(row[split]):,}" for split in ("training", "validation")),
            row["seconds"],
            f"{row['found']} of {row['planted']}",
        )
        for row in rows
    ]
    header = "Training images", "Validation images", "Seconds of one core", "Twins found"
    return [header, *lines]


def limits() -> Table:
    rows = read(RESULTS / "audit" / "limits.csv")
    lines = []
    for model, of_model in groupby(rows, lambda row: row["model"]):
        conditions = list(of_model)
        failed = ", ".join(row["condition"] for row in conditions if row["holds"] == "0")
        lines.append(
            (model, f"{len(conditions)}", f"{column(conditions, 'holds').sum():.0f}", failed)
        )
    return [("Model", "Limits", "Held", "Not held"), *lines]


TABLES: dict[str, Callable[[], Table]] = {
    "headline": partial(faithfulness, _MAIN, lambda interval: f"{interval['mean']:.3f}"),
    "faithfulness": partial(faithfulness, _MAIN, interval_text),
    "differences": differences,
    "paper": papers_claims,
    "regions": regions,
    "cues": cues,
    "classifiers": classifiers,
    "classifier claims": classifier_claims,
    "ground truth": ground_truth,
    "stability": stability,
    "real causes": real_causes,
    "group causes": group_causes,
    "planted causes": planted_causes,
    "label review": label_review,
    "verdicts": verdicts,
    "audit": partial(audits, "planted", "coco"),
    "audit held out": partial(audits, "held-out"),
    "twins": twins,
    "twins scale": twins_scale,
    "limits": limits,
    **{f"benchmark {row}": partial(benchmark, row) for row in ROWS},
}


def with_tables(text: str) -> str:
    def written(match: re.Match[str]) -> str:
        header, *rows = TABLES[match[1]]()
        lines = (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
        return "\n".join([f"<!-- table: {match[1]} -->", "", *lines, "", "<!-- end -->"])

    return re.sub(r"<!-- table: (.*?) -->.*?<!-- end -->", written, text, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=Path)
    if path := parser.parse_args().baselines:
        sum_up_baselines(path)
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        if (text := with_tables(old := page.read_text("utf-8"))) != old:
            write_text(page, text)
            print(f"Wrote {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
