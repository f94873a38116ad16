"""A run folder's results, for reading."""

import json
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from detexplain.core.archive import Json
from detexplain.core.errors import InputError, check_choice
from detexplain.core.explanation import Explanation
from detexplain.core.files import PathLike, write_text
from detexplain.data.dataset import ImageId
from detexplain.runs.boxes import SIZES, write_table
from detexplain.runs.folder import RunFolder
from detexplain.runs.summary import method_rows, paired_difference, summarize
from detexplain.runs.tables import markdown, sections

_GAP = "insertion-deletion"


class Run:
    """Reads the records themselves, so it also shows a run that was cut short."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)
        self._manifest = self._folder.manifest()

    @cached_property
    def _results(self) -> tuple[Json, pa.Table]:
        return summarize(self._manifest, self._folder.records())

    @property
    def summary(self) -> Json:
        """What summary.json holds."""
        return self._results[0]

    @property
    def boxes(self) -> pa.Table:
        """What boxes.parquet holds: a row for each box and method."""
        return self._results[1]

    @property
    def failures(self) -> list[Json]:
        return self.summary["failed"]

    @property
    def images(self) -> list[ImageId]:
        """The ids of the images that the model has run on."""
        return [record.image for record in self._folder.records() if record.detections is not None]

    def explanations(self, image: ImageId) -> dict[str, list[Explanation]]:
        """One image's maps: for each method, one a box."""
        record = self._folder.read(int(image) if str(image).isdecimal() else image, maps=True)
        if record is None:
            raise InputError(f"The run has no image {image!r}. Its ids are in Run.images.")
        return record.maps

    def compare(self, first: str, second: str, metric: str, *, size: str | None = None) -> Json:
        """`first` minus `second` on the boxes that both cover: mean, low, high and boxes.

        `metric` is one of the run's, or "insertion-deletion". `size` is small, medium or large.
        """
        metrics = self.summary["metrics"]
        check_choice("metric", metric, metrics + [_GAP] * ({"insertion", "deletion"} <= {*metrics}))
        sides = []
        for method in (first, second):
            rows = method_rows(self.boxes, check_choice("method", method, self.summary["methods"]))
            if metric == _GAP:
                rows[_GAP] = rows["insertion"] - rows["deletion"]
            if size is not None:
                chosen = rows["size"] == check_choice("size", size, SIZES)
                rows = {name: values[chosen] for name, values in rows.items()}
            sides.append(rows)
        return paired_difference(sides[0], sides[1], metric)

    def __repr__(self) -> str:
        return f"<Run of {self._manifest['model']['name']!r} in {str(self.path)!r}>"


def load_run(path: PathLike) -> Run:
    """Open a run folder. It needs neither the model nor the images."""
    return Run(path)


def finish(folder: RunFolder) -> Run:
    """Write the tables and plots of all that the folder holds."""
    from detexplain.runs.plots import plot_curves, plot_passes

    with folder.locked():
        run = Run(folder.path)
        write_table(run.boxes, folder.path / "boxes")
        write_text(folder.path / "summary.json", json.dumps(run.summary, indent=1, allow_nan=False))
        write_text(folder.path / "summary.md", markdown(sections(run.summary)))
        for name, plot in (("curves", plot_curves), ("passes", plot_passes)):
            if figure := plot(run.summary):
                figure.write(folder.path / f"{name}.png")
    return run
