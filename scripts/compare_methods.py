"""Print the paired differences between one method of a sweep and each of the others."""

import argparse
from pathlib import Path

from detexplain.core.boxes import SIZES
from detexplain.report.sections import Section, interval_text, markdown
from detexplain.stats.bootstrap import BoxMean
from detexplain.studies.sweep.results import SweepRun
from detexplain.studies.sweep.wording import column_title


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("method")
    arguments = parser.parse_args()
    run, method = SweepRun(arguments.run), arguments.method
    others = [name for name in run.summary["methods"] if name not in (method, "random")]
    columns = [name for name in run.summary["metrics"] if name not in ("pointing", "energy")]
    overall = [
        (other, *(interval_text(BoxMean(**run.compare(method, other, c)), "+") for c in columns))
        for other in others
    ]
    by_size = [
        (
            other,
            *(
                interval_text(
                    BoxMean(**run.compare(method, other, "insertion-deletion", size=s)), "+"
                )
                for s in (None, *SIZES)
            ),
        )
        for other in others
    ]
    sections = [
        Section(
            f"{method} minus",
            "On the boxes that both cover.",
            ("method", *map(column_title, columns)),
            overall,
        ),
        Section(
            "By box size",
            "The same for Insertion minus Deletion.",
            ("method", "all", *SIZES),
            by_size,
        ),
    ]
    print(markdown(sections))


if __name__ == "__main__":
    main()
