"""A run folder's results, for reading. Each study has a subclass."""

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
from detexplain.runs.summary import SUMMARY_VERSION, FailedImage, RunFacts, StudySummary, as_json

S = TypeVar("S", bound=StudySummary)
_WEAKEST = 20  # detections of each image, that show whether the model has a threshold inside


class Run(ABC, Generic[P, S]):
    """Reads the records themselves, so it also shows a run that was cut short."""

    payload: type[P]
    terminal_rows = 12  # of one table, in the terminal and in a notebook

    def __init__(self, path: PathLike, chosen: Sequence[Sample] | None = None) -> None:
        self._chosen = None if chosen is None else {sample.id for sample in chosen}
        self.path = Path(path)
        self.folder = RunFolder(self.path, self.payload)

    @abstractmethod
    def summarize(self, records: Iterator[Record[P]]) -> tuple[S, pa.Table]:
        """Return the study's own part of the summary, and its table, from every finished record."""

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
        return run_heading(self.title, self.manifest, self.facts, self.overview)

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
    def overview(self) -> Overview | None:
        """The model's figures for the top of the page, if the study has them."""
        return None

    def study_notes(self, results: S) -> list[str]:
        """Return what the reader should know of the study's own results."""
        return []

    @property
    def results(self) -> S:
        """The study's own part of the summary."""
        return self._summarized[0]

    @property
    def facts(self) -> RunFacts:
        """The part of the summary that every kind of run has."""
        return self._summarized[2]

    @cached_property
    def summary(self) -> Json:
        """What summary.json holds."""
        stamp = {"format": "detexplain summary", "version": SUMMARY_VERSION}
        return stamp | self.results.as_json() | self.facts.as_json()

    @property
    def boxes(self) -> pa.Table:
        """What boxes.parquet holds."""
        return self._summarized[1]

    @property
    def failures(self) -> list[Json]:
        """Among the images that the call chose, so that one shard doesn't fail for another."""
        chosen = self._chosen
        return list(as_json([f for f in self.facts.failed if chosen is None or f.image in chosen]))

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
    def _summarized(self) -> tuple[S, pa.Table, RunFacts]:
        manifest, strays, failed = self.manifest, list[str](), list[FailedImage]()
        image_notes: list[tuple[str, ...]] = []  # of each finished image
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
