"""Each table by its name, and its place in a page."""

import json
import re
from collections.abc import Callable
from functools import partial

from detexplain.report.sections import interval_text
from scripts.benchmarks.rows import ROWS, Figures
from scripts.tables import audits, diagnoses, field, maps, repairs
from scripts.tables.stored import RESULTS, Table, read


def benchmark(row: str) -> Table:
    stored = json.loads((RESULTS / "benchmarks.json").read_text("utf-8"))
    return list(ROWS[row][1](Figures(stored["results"])))


def gpu() -> Table:
    """Return the time of one explanation on a GPU and on the same machine's CPU."""
    header = "Model", "Engine", "Method", "CPU, s", "GPU, s", "Faster", "First call on the GPU, s"
    lines = [
        (
            row["model"],
            f"`{row['engine']}`",
            f"`{row['method']}`",
            row["cpu"],
            row["gpu"],
            f"{float(row['cpu']) / float(row['gpu']):.1f}x",
            row["first_call"],
            row["score_difference"],
        )
        for row in read(RESULTS / "gpu.csv")
    ]
    return [(*header, "Largest difference in a score"), *lines]


TABLES: dict[str, Callable[[], Table]] = {
    "headline": partial(maps.faithfulness, maps.MAIN, lambda interval: f"{interval.mean:.3f}"),
    "faithfulness": partial(maps.faithfulness, maps.MAIN, interval_text),
    "differences": maps.differences,
    "paper": maps.papers_claims,
    "regions": maps.regions,
    "cues": maps.cues,
    "why not": maps.why_not,
    "classifiers": maps.classifiers,
    "classifier claims": maps.classifier_claims,
    "ground truth": maps.ground_truth,
    "stability": maps.stability,
    "real causes": diagnoses.real_causes,
    "group causes": diagnoses.group_causes,
    "planted causes": diagnoses.planted_causes,
    "label review": diagnoses.label_review,
    "verdicts": diagnoses.verdicts,
    "audit": partial(audits.audits, "planted", "coco"),
    "audit sizes": audits.audit_sizes,
    "audit fine-tuned": audits.fine_tuned,
    "field differences": field.differences,
    "field street": field.street,
    "repair": repairs.repairs,
    "gpu": gpu,
    "twins": audits.twins,
    "twins scale": audits.twins_scale,
    "limits": audits.limits,
    **{f"benchmark {row}": partial(benchmark, row) for row in ROWS},
}


def with_tables(text: str) -> str:
    def written(match: re.Match[str]) -> str:
        header, *rows = TABLES[match[1]]()
        lines = (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
        return "\n".join([f"<!-- table: {match[1]} -->", "", *lines, "", "<!-- end -->"])

    return re.sub(r"<!-- table: (.*?) -->.*?<!-- end -->", written, text, flags=re.DOTALL)
