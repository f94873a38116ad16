"""The base class that reads a run folder's results. Each study has a subclass."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.data.account import Account, listed
from detexplain.data.dataset import ImageId, Sample
from detexplain.evaluation.overview import Overview
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.io.files import PathLike, write_text
from detexplain.io.tables import write_table
from detexplain.report.gallery import Gallery
from detexplain.report.page import Page, notebook_html
from detexplain.report.photos import Photo
from detexplain.report.requested import with_requested
from detexplain.report.sections import Heading, Section, markdown
from detexplain.runs import reopen
from detexplain.runs.folder import RunFolder
from detexplain.runs.heading import run_heading
from detexplain.runs.manifest import Manifest, read_manifest
from detexplain.runs.notes import condensed, confidence_floor, floor_note
from detexplain.runs.record import P, Record
from detexplain.runs.summary import SUMMARY_VERSION, FailedImage, RunFacts, StudySummary, as_json

S = TypeVar("S", bound=StudySummary)
_WEAKEST = 20  # how many of each image's weakest detections are checked for a built-in threshold


class Run(ABC, Generic[P, S]):
    """The results in a run folder: a summary, a table of boxes, maps and a report.

    The results are computed from the records, so a run that was cut short can be opened too.
    """

    payload: type[P]
    terminal_rows = 12  # the most rows of one table in the terminal or a notebook

    def __init__(self, path: PathLike, chosen: Sequence[Sample] | None = None) -> None:
        self._chosen = None if chosen is None else {sample.id for sample in chosen}
        self.path = Path(path)
        self.folder = RunFolder(self.path, self.payload)

    @abstractmethod
    def summarize(self, records: Iterator[Record[P]]) -> tuple[S, pa.Table]:
        """Return the study's own part of the summary, and its table, from every finished record."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """Return the summary as titled tables."""

    def brief_sections(self) -> list[Section]:
        """Return the shortened sections that the terminal and a notebook show."""
        return [part.shortened(self.terminal_rows) for part in self.sections() if part.in_terminal]

    @property
    def title(self) -> str:
        return f"{self.manifest.kind.capitalize()} of {self.manifest.model.name}"

    def heading(self) -> Heading:
        return run_heading(self.title, self.manifest, self.facts, self.overview)

    def gallery(self) -> Gallery:
        """Return the boxes that the report shows. By default there are none."""
        return Gallery.empty()

    def page_sections(self) -> list[Section]:
        """Return the sections of the HTML report. By default they are the same as `sections`."""
        return self.sections()

    def page(self) -> Page:
        """Build the report, without the explanations that were made on its live page."""
        return Page(self.path, self.heading(), self.page_sections(), self.gallery())

    def write_extras(self) -> None:
        """Write any further files that the study produces."""

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.path)

    @property
    def overview(self) -> Overview | None:
        """Return the model's key figures for the top of the report, if the study has them."""
        return None

    def study_notes(self, results: S) -> list[str]:
        """Return the notes that a reader needs about the study's own results."""
        return []

    @property
    def results(self) -> S:
        """Return the study's own part of the summary."""
        return self._summarized[0]

    @property
    def facts(self) -> RunFacts:
        """Return the part of the summary that every kind of run has."""
        return self._summarized[2]

    @cached_property
    def summary(self) -> Json:
        """Return the content of summary.json."""
        stamp = {"format": "detexplain summary", "version": SUMMARY_VERSION}
        return stamp | self.results.as_json() | self.facts.as_json()

    @property
    def boxes(self) -> pa.Table:
        """Return the content of boxes.parquet."""
        return self._summarized[1]

    @property
    def failures(self) -> list[Json]:
        """Return the images that failed, among the images that this call chose.

        Other images are left out so that one shard doesn't fail because of another.
        """
        chosen = self._chosen
        return list(as_json([f for f in self.facts.failed if chosen is None or f.image in chosen]))

    @property
    def rejected(self) -> bool:
        """Return whether any finding is at least as severe as the call's `fail_on`."""
        return False

    @property
    def images(self) -> list[ImageId]:
        """Return the ids of the images that the model has run on."""
        return [record.image for record in self.folder.records() if record.detections is not None]

    def explanations(self, image: ImageId) -> dict[str, list[Explanation]]:
        """Return one image's maps: by method in a sweep (one per box), by case in a diagnosis."""
        record = self.folder.read(int(image) if str(image).isdecimal() else image, maps=True)
        if record is None:
            raise InputError(f"The run has no image {image!r}. Its ids are in Run.images.")
        return record.maps

    def located(self, typed: str) -> str:
        """Resolve a path from the run's last command so that it works from this directory."""
        return reopen.located(self.path, self.manifest, typed)

    def open_model(self, given: Any = None) -> Detector:
        """Load the run's model with all its options. `given` supplies one that no file holds."""
        return reopen.open_model(self.path, self.manifest, given)

    def open_image(self, record: Record[P]) -> np.ndarray | None:
        """Return the pixels that the model got, or None if the file is gone or has changed."""
        return reopen.open_image(self.path, self.manifest, record)

    def open_frame(self, record: Record[P], number: int) -> np.ndarray | None:
        """Return any frame of the video that a record is from. Only a field run has videos."""
        return self.open_image(record)

    def photo(self, record: Record[P]) -> Photo:
        """Return an image's picture for the report, from a record read with maps and pictures."""
        return reopen.photo_of(self.path, self.manifest, record)

    def write(self) -> Self:
        """Write the tables, the summary and the report."""
        # The lock ensures that the last of several runs on one folder sums up all of them.
        with self.folder.reporting(), self.folder.locked():
            self.write_unlocked()
        return self

    def write_unlocked(self) -> None:
        """Write the tables, the summary and the report. The caller must be `reporting`."""
        write_table(self.boxes, self.path / "boxes")
        write_text(self.path / "summary.json", json.dumps(self.summary, indent=1, allow_nan=False))
        write_text(self.path / "summary.md", markdown(self.sections()))
        self.write_extras()
        with_requested(self.page()).write()

    @cached_property
    def _summarized(self) -> tuple[S, pa.Table, RunFacts]:
        """Read every record once, and return the study's results, its table and the run's facts."""
        manifest = self.manifest
        strays: list[str] = []
        failed: list[FailedImage] = []
        image_notes: list[tuple[str, ...]] = []  # one entry for each finished image
        weakest: list[float] = []

        def finished() -> Iterator[Record[P]]:
            for record in self.folder.records(strays):
                if record.error:
                    failed.append(
                        FailedImage(record.image, record.file, record.error, record.traceback)
                    )
                if record.detections is not None:
                    image_notes.append(record.notes)
                    weakest.extend(record.detections.confidence[-_WEAKEST:].tolist())
                    yield record

        results, table = self.summarize(finished())
        notes = [*manifest.details.get("notes", []), *self.study_notes(results)]
        notes += condensed(note for its_notes in image_notes for note in its_notes)
        if (floor := confidence_floor(weakest, manifest.model.class_term)) is not None:
            notes.append(floor_note(floor))
        stored_account = manifest.details.get("dataset")
        account = Account.model_validate(stored_account) if stored_account else None
        notes += account.cautions() if account else ()
        if strays:
            notes.append(f"Left out, as copies of other records: {listed(strays)}.")
        facts = RunFacts(
            kind=manifest.kind,
            model=manifest.model.name,
            settings=manifest.settings,
            images=len(image_notes),
            failed=failed,
            notes=list(dict.fromkeys(notes)),
            dataset=account,
            confidence_floor=floor,
        )
        return results, table, facts

    def _repr_html_(self) -> str:
        return notebook_html(self.title, self.brief_sections())

    def __repr__(self) -> str:
        return f"<{self.manifest.kind} of {self.manifest.model.name!r} in {str(self.path)!r}>"
