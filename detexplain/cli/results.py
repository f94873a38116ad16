"""Writes explanations to files, and prints them in the terminal."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from detexplain.cli.output import box_text, say, show, show_table
from detexplain.core.errors import InputError
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.report.explanations import ResultOrigin, result_name, write_result
from detexplain.report.requested import write_explanations_report
from detexplain.viz.wording import facts


def check_writable(out: Path) -> None:
    """Raise InputError if results can't go in `out`, before any forward pass is spent."""
    if (out / "run.json").exists():
        raise InputError(f"{out} is a run folder, with a report of its own. Choose another --out.")
    try:
        nearest_existing = next(path for path in (out, *out.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest_existing).close()
    except OSError as error:
        raise InputError(
            f"Can't write in {out}: {error.strerror}. Choose another --out."
        ) from error


def write_results(
    maps: Sequence[Explanation],
    image: str,
    out: Path,
    command: str,
    origin: ResultOrigin | None = None,
    interactions: bool = False,
) -> list[Json]:
    """Save each explanation as .npz, .png and .json files, and return the JSON results."""
    results = []
    for index, explanation in enumerate(maps, 1):
        name = result_name(explanation, image, index)
        explanation.save(out / f"{name}.npz")
        explanation.plot(out / f"{name}.png")
        result = {
            "image": image,
            "label": explanation.target.label,
            "confidence": explanation.target.confidence,
            "xyxy": explanation.target.xyxy,
            **{
                key: getattr(explanation, key)
                for key in ("score", "method", "passes", "seconds", "warnings")
            },
            "versus": explanation.target.versus,
            "stability": None if explanation.bandwidth is None else explanation.stability,
            "alone": explanation.alone,
            "cues": [
                {key: getattr(cue, key) for key in ("xyxy", "area", "confidence", "becomes")}
                for cue in explanation.cues
            ],
            "keeps": _region(explanation.regions.kept, explanation.regions.kept_confidence),
            "ends": _region(explanation.regions.removed, explanation.regions.removed_confidence),
            "sentence": explanation.sentence,
            "facts": facts(explanation.scene()),
            "command": command,
            "figure": str(out / f"{name}.png"),
            "explanation": str(out / f"{name}.npz"),
        }
        if interactions:
            result["interactions"] = [asdict(pair) for pair in explanation.interactions()]
        write_result(out / f"{name}.json", result | {"origin": origin and origin.model_dump()})
        results.append(result)
        for warning in explanation.warnings:
            say(f"Note: box {index} ({explanation.target.label}): {warning}")
    return results


def _region(mask: np.ndarray | None, confidence: float) -> Json | None:
    """Describe a tested region by its mask's mean and the confidence that the test gave."""
    return None if mask is None else {"area": float(mask.mean()), "confidence": confidence}


def finish_report(out: Path) -> None:
    """Write the folder's report, and print its path."""
    say(f"The report is {write_explanations_report(out)}")


def show_results(results: Sequence[Json]) -> None:
    """Print one image's results: a table of its boxes, then their facts and interactions."""
    first = results[0]
    show(f"{first['image']}: {first['method']}, {first['seconds']:.1f} s")
    rows = [
        (
            result["label"],
            "-" if result["confidence"] is None else f"{result['confidence']:.2f}",
            f"{result['score']:.2f}",
            box_text(result["xyxy"]),
            f"{result['passes']:,}",
            result["figure"],
        )
        for result in results
    ]
    show_table(("label", "confidence", "score", "box", "passes", "figure"), rows)
    for index, result in enumerate(results, 1):
        if result["facts"]:
            show(f"Box {index} ({result['label']}): {' '.join(result['facts'])}")
        if "interactions" in result:
            show(f"\nInteractions of box {index} ({result['label']}):")
            rows_of_pairs = [
                (
                    "{} and {}".format(*pair["cells"]),
                    f"{pair['value']:.3g}",
                    f"{pair['p_value']:.2g}",
                    "yes" if pair["significant"] else "no",
                    *map(box_text, pair["xyxy"]),
                )
                for pair in result["interactions"]
            ]
            show_table(("cells", "value", "p", "significant", "first", "second"), rows_of_pairs)
