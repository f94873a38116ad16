"""A run folder's results, for reading. Each study has a subclass."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
import pyarrow as pa

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.data.account import Account, listed
from detexplain.data.dataset import ImageId, Sample
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.io.files import PathLike, write_text
from detexplain.io.tables import write_table
from detexplain.report.explanations import open_saved, requested_gallery
from detexplain.report.gallery import Gallery
from detexplain.report.page import Page, notebook_html
from detexplain.report.photos import Photo
from detexplain.report.sections import Heading, Section, markdown
from detexplain.runs import reopen
from detexplain.runs.folder import RunFolder
from detexplain.runs.heading import run_heading
from detexplain.runs.manifest import Manifest, read_manifest
from detexplain.runs.notes import condensed, confidence_floor, floor_note
from detexplain.runs.record import P, Record

SUMMARY_VERSION = 1
_WEAKEST = 20  # detections of each image, that show whether the model has a threshold inside


class Run(ABC, Generic[P]):
    """Reads the records themselves, so it also shows a run that was cut short."""

    payload: type[P]
    terminal_rows = 12  # of one table, in the terminal and in a notebook

    def __init__(self, path: PathLike, chosen: Sequence[Sample] | None = None) -> None:
        self._chosen = None if chosen is None else {sample.id for sample in chosen}
        self.path = Path(path)
        self.folder = RunFolder(self.path, self.payload)

    @abstractmethod
    def summarize(self, records: Iterator[Record[P]]) -> tuple[Json, pa.Table]:
        """The study's own keys of the summary, and its table, from every finished record."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The summary as titled tables."""

    def brief_sections(self) -> list[Section]:
        """For the terminal and a notebook."""
        return [part.shortened(self.terminal_rows) for part in self.sections() if part.in_terminal]

    @property
    def title(self) -> str:
        return f"{self.manifest.kind.capitalize()} of {self.manifest.model.name}"

    def heading(self) -> Heading:
        return run_heading(self.title, self.manifest, self.summary)

    def gallery(self) -> Gallery:
        """The boxes of its page."""
        return Gallery([], open_saved)

    def page_sections(self) -> list[Section]:
        return self.sections()

    def page(self, *, live: bool = False) -> Page:
        gallery = self.gallery().plus(requested_gallery(self.path, with_dropped_photos=live))
        return Page(self.path, self.heading(), self.page_sections(), gallery)

    def write_extras(self) -> None:
        """Any files of the study's own."""

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.path)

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
        return [
            failure
            for failure in self.summary["failed"]
            if chosen is None or failure["image"] in chosen
        ]

    @property
    def rejected(self) -> bool:
        """Whether a finding is as grave as the call's `fail_on`."""
        return False

    @property
    def images(self) -> list[ImageId]:
        """The ids of the images that the model has run on."""
        return [record.image for record in self.folder.records() if record.detections is not None]

    def explanations(self, image: ImageId) -> dict[str, list[Explanation]]:
        """One image's maps: a sweep's by method, one per box, and a diagnosis's by case."""
        record = self.folder.read(int(image) if str(image).isdecimal() else image, maps=True)
        if record is None:
            raise InputError(f"The run has no image {image!r}. Its ids are in Run.images.")
        return record.maps

    def located(self, typed: str) -> str:
        """A path that was typed in the run's last command, from wherever this one runs."""
        return reopen.located(self.path, self.manifest, typed)

    def open_model(self, given: Any = None) -> Detector:
        """The run's model, with all its options. `given` stands for one that no file holds."""
        return reopen.open_model(self.path, self.manifest, given)

    def open_image(self, record: Record[P]) -> np.ndarray | None:
        """As the model got it. None if its file is gone or has changed."""
        return reopen.open_image(self.path, self.manifest, record)

    def photo(self, record: Record[P]) -> Photo:
        """For a page. `record` is read whole."""
        return reopen.photo_of(self.path, self.manifest, record)

    def write(self, *, patience: float = -1) -> Self:
        """Write the tables, the summary and the report. `patience` bounds the wait for its lock."""
        # Under the lock, so that the last of several runs on one folder sums up all of them.
        with self.folder.locked(patience):
            write_table(self.boxes, self.path / "boxes")
            write_text(
                self.path / "summary.json", json.dumps(self.summary, indent=1, allow_nan=False)
            )
            write_text(self.path / "summary.md", markdown(self.sections()))
            self.write_extras()
            self.page().write()
        return self

    @cached_property
    def _results(self) -> tuple[Json, pa.Table]:
        manifest, strays = self.manifest, list[str]()
        notes = list(manifest.details.get("notes", []))
        image_notes: list[str] = []
        weakest: list[float] = []
        summary: Json = {
            "kind": manifest.kind,
            "model": manifest.model.name,
            "settings": manifest.settings,
            "images": 0,
            "failed": [],
        }

        def finished() -> Iterator[Record[P]]:
            for record in self.folder.records(strays):
                if record.error:
                    failed = {"image": record.image, "file": record.file, "error": record.error}
                    summary["failed"].append(failed | {"traceback": record.traceback})
                if record.detections is not None:
                    summary["images"] += 1
                    image_notes.extend(record.notes)
                    weakest.extend(record.detections.confidence[-_WEAKEST:].tolist())
                    yield record

        study_keys, table = self.summarize(finished())
        notes += condensed(image_notes)
        if (floor := confidence_floor(weakest, manifest.model.class_term)) is not None:
            summary["confidence_floor"] = floor
            notes.append(floor_note(floor))
        if account := manifest.details.get("dataset"):
            summary["dataset"] = account
            notes += Account.model_validate(account).cautions()
        if strays:
            notes.append(f"Left out, as copies of other records: {listed(strays)}.")
        stamp = {"format": "detexplain summary", "version": SUMMARY_VERSION}
        return stamp | study_keys | summary | {"notes": list(dict.fromkeys(notes))}, table

    def _repr_html_(self) -> str:
        return notebook_html(self.title, self.brief_sections())

    def __repr__(self) -> str:
        return f"<{self.manifest.kind} of {self.manifest.model.name!r} in {str(self.path)!r}>"
