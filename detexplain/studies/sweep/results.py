"""Reading a sweep's run folder."""

from collections.abc import Iterator
from dataclasses import asdict

import pyarrow as pa

from detexplain.core.boxes import SIZES
from detexplain.core.errors import check_choice
from detexplain.data.dataset import ImageId
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.report.gallery import Gallery
from detexplain.report.sections import Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.sweep import wording
from detexplain.studies.sweep.gallery import sweep_gallery
from detexplain.studies.sweep.methods import shown_names
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.plots import PLOTS
from detexplain.studies.sweep.rows import SweepSummary
from detexplain.studies.sweep.summary import method_rows, paired_difference, summarize

_GAP = "insertion-deletion"


class SweepRun(Run[SweepPayload, SweepSummary]):
    """A sweep's results. `boxes` has a row for each box and method."""

    payload = SweepPayload
    terminal_rows = 40

    def summarize(self, records: Iterator[Record[SweepPayload]]) -> tuple[SweepSummary, pa.Table]:
        return summarize(self.manifest, records)

    def sections(self) -> list[Section]:
        return wording.sections(self.results, self.facts)

    def explanations(self, image: ImageId) -> dict[str, list[Explanation]]:
        """Return an image's maps by the name of their method, with one map for each box."""
        names = shown_names(self.manifest.methods)
        return {names[key]: maps for key, maps in super().explanations(image).items()}

    def compare(self, first: str, second: str, metric: str, *, size: str | None = None) -> Json:
        """Return `first` minus `second` on the boxes that both methods cover.

        The keys are "mean", "low", "high" and "boxes". `metric` is one of the run's metrics, or
        "insertion-deletion". `size` keeps only the small, medium or large boxes.
        """
        metrics = list(self.results.metrics)
        if "insertion" in metrics and "deletion" in metrics:
            metrics.append(_GAP)
        check_choice("metric", metric, metrics)
        sides = []
        for method in (first, second):
            rows = method_rows(self.boxes, check_choice("method", method, self.results.methods))
            if metric == _GAP:
                rows[_GAP] = rows["insertion"] - rows["deletion"]
            if size is not None:
                chosen = rows["size"] == check_choice("size", size, SIZES)
                rows = {name: values[chosen] for name, values in rows.items()}
            sides.append(rows)
        return asdict(paired_difference(sides[0], sides[1], metric))

    def gallery(self) -> Gallery:
        return sweep_gallery(self)

    def write_extras(self) -> None:
        """Write curves.png and passes.png, if there is anything to plot."""
        for name, plot in PLOTS.items():
            if figure := plot(self.results):
                figure.write(self.path / name)
