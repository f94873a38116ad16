"""A run folder's results, for reading."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from detexplain.core.errors import InputError, check_choice
from detexplain.data.dataset import ImageId, Sample
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.io.files import PathLike, write_text
from detexplain.runs import tables
from detexplain.runs.folder import RunFolder
from detexplain.runs.results_table import SIZES, write_table
from detexplain.runs.summary import method_rows, paired_difference, summarize
from detexplain.runs.tables import Section

_GAP = "insertion-deletion"


class Run(ABC):
    """Reads the records themselves, so it also shows a run that was cut short."""

    def __init__(self, path: PathLike, chosen: Sequence[Sample] | None = None) -> None:
        self._chosen = None if chosen is None else {sample.id for sample in chosen}
        self.path = Path(path)
        self.folder = RunFolder(self.path)

    @cached_property
    def manifest(self) -> Json:
        return self.folder.manifest()

    @cached_property
    @abstractmethod
    def _results(self) -> tuple[Json, pa.Table]: ...

    @abstractmethod
    def sections(self) -> list[Section]:
        """The summary as titled tables."""

    @property
    def summary(self) -> Json:
        """What summary.json holds."""
        return self._results[0]

    @property
    def boxes(self) -> pa.Table:
        """What boxes.parquet holds."""
        return self._results[1]

    @property
    def failures(self) -> list[Json]:
        """Among the images that the call chose, so that one shard doesn't fail for another."""
        chosen = self._chosen
        return [one for one in self.summary["failed"] if chosen is None or one["image"] in chosen]

    @property
    def images(self) -> list[ImageId]:
        """The ids of the images that the model has run on."""
        return [record.image for record in self.folder.records() if record.detections is not None]

    def explanations(self, image: ImageId) -> dict[str, list[Explanation]]:
        """One image's maps: a sweep's by method, one a box, and a diagnosis's by case."""
        record = self.folder.read(int(image) if str(image).isdecimal() else image, maps=True)
        if record is None:
            raise InputError(f"The run has no image {image!r}. Its ids are in Run.images.")
        return record.maps

    def write_summaries(self) -> None:
        """The caller holds the folder's lock."""
        write_table(self.boxes, self.path / "boxes")
        write_text(self.path / "summary.json", json.dumps(self.summary, indent=1, allow_nan=False))
        write_text(self.path / "summary.md", tables.markdown(self.sections()))

    def __repr__(self) -> str:
        return (
            f"<{self.manifest['kind']} of {self.manifest['model']['name']!r} in {str(self.path)!r}>"
        )


class Comparison(Run):
    """A sweep's results. `boxes` has a row for each box and method."""

    @cached_property
    def _results(self) -> tuple[Json, pa.Table]:
        return summarize(self.manifest, self.folder.records())

    def sections(self) -> list[Section]:
        return tables.sections(self.summary)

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

    def write_summaries(self) -> None:
        from detexplain.runs.plots import PLOTS

        super().write_summaries()
        for name, plot in PLOTS.items():
            if figure := plot(self.summary):
                figure.write(self.path / name)
