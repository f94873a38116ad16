"""The operations that a live page can ask of a run and its model, independent of HTTP."""

import contextlib
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.adapters.load import load_model
from detexplain.core.boxes import Corners, iou
from detexplain.core.errors import InputError
from detexplain.io.archive import Json
from detexplain.live.jobs import Jobs
from detexplain.live.photos import Photos
from detexplain.live.what_if import CONFIRMING_PASSES, UserEdit, WhatIf
from detexplain.methods.explain import best_detections, explain
from detexplain.methods.resolve import resolve_options
from detexplain.probe.image import ModelImage
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.embedding import card_data, encode
from detexplain.report.explanations import ON_REQUEST, explanation_card, result_name, write_result
from detexplain.report.gallery import Card
from detexplain.report.page import Page
from detexplain.report.photos import Photo
from detexplain.report.ticks import write_tick
from detexplain.runs.run import Run
from detexplain.studies.diagnose.causes.finder import MAX_PASSES
from detexplain.studies.diagnose.on_request import find_cause
from detexplain.studies.field import marks
from detexplain.studies.field.results import FieldRun
from detexplain.studies.table import open_run

# The modification times of these paths tell whether a run has changed.
_WATCHED_PATHS = ("run.json", "records", "extended", ON_REQUEST, marks.NAME)
_KEPT_VERSIONS = 4  # how many snapshots are kept for tabs that are still open
_PATIENCE = 3  # seconds to wait for the lock while another command writes the run
_QUIET = 5  # seconds from the last tick until the report is written again
_LONG_JOB = 10_000  # the number of passes that the model's engine is chosen for


@dataclass(frozen=True)
class Version:
    """A snapshot of the run as a browser tab opened it. Box numbers hold only within a snapshot."""

    name: str
    run: Run[Any, Any]
    page: Page
    photos: Photos


class Session:
    """A run that is being served, with its model and its background jobs.

    If the run's model can't be loaded, the page can still be browsed, and `no_model` says why.
    """

    def __init__(self, path: Path, model: Any = None) -> None:
        self._path = path
        self._versions: dict[str, Version] = {}
        self._lock = threading.Lock()
        self.jobs = Jobs()
        self._ticking = threading.Lock()
        self._report_is_behind = False
        self._catching_up = threading.Timer(_QUIET, self._catch_up)
        self._what_if = lru_cache(4)(self._start_what_if)
        self._model: Detector | None = None
        self.no_model: str | None = None  # why the model could not be loaded
        try:
            self._model = _model_of(self.newest().run, model)
        except InputError as error:
            if model is not None or not self._versions:
                raise
            self.no_model = (
                f"This page only browses: {error} To explain boxes here, give a model in Python: "
                f"dx.view({str(path)!r}, model=...)."
            )

    def newest(self) -> Version:
        """Return the current snapshot, reading the run again if its files have changed."""
        with self._lock:
            paths = (self._path / part for part in _WATCHED_PATHS)
            name = "-".join(str(path.stat().st_mtime_ns) for path in paths if path.exists())
            if name not in self._versions:
                run = open_run(self._path)
                version = Version(name, run, run.page(live=True), Photos(run))
                recent = dict(list(self._versions.items())[1 - _KEPT_VERSIONS :])
                self._versions = recent | {name: version}
            return self._versions[name]

    @property
    def photos(self) -> Photos:
        return list(self._versions.values())[-1].photos

    def html(self) -> str:
        """Render the live page from the current snapshot."""
        version = self.newest()
        notices = [self.no_model] if self.no_model else []
        summary = self._path / "summary.json"
        records = self._path / "records"
        if not summary.exists() or (
            records.exists() and records.stat().st_mtime > summary.stat().st_mtime + 1
        ):
            notices.append(
                "This run is still being written, or was stopped. The page shows the images that "
                "are finished: reload it for more."
            )
        live = {
            "version": version.name,
            "notices": notices,
            "labels": self._model and self._model.labels,
            "videos": version.photos.videos,
            "images": [(key, known.name) for key, known in version.photos.known.items()],
        }
        return version.page.html({"live": live})

    def cards(self, version: str, numbers: list[int]) -> list[Json]:
        """Return the cards of the numbered gallery entries, in the snapshot that the tab has."""
        if version not in self._versions:
            raise InputError("The run has changed since this page was opened. Reload it.")
        gallery = self._versions[version].page.gallery
        by_source = defaultdict(list)
        if max(numbers, default=0) >= len(gallery.entries):
            raise InputError("The run has no such box. Reload the page.")
        for number in numbers:
            by_source[gallery.entries[number].source].append(number)
        cards = {}
        for source, members in by_source.items():
            photo, card_of = gallery.open(source)
            for number in members:
                cards[number] = self._card(
                    card_of(gallery.entries[number].key), photo, isinstance(source, Path)
                )
        return [cards[number] for number in numbers]

    def _card(self, card: Card, photo: Photo, has_own_photo: bool = False) -> Json:
        """Return a card's data, with its photo embedded if the page can't fetch that separately."""
        data = card_data(card, photo)
        if subject := card.subject:
            target = {"xyxy": subject.target.xyxy, "label": subject.target.label}
            data |= {"image": str(subject.image), "subject": target | {"error": subject.error}}
        # A track keeps its stored picture, which still shows once its video is gone.
        if has_own_photo or not subject or card.track:
            data["photo"] = encode(photo.pixels, 800, 1 << 20)
        return data

    def tick(self, key: str, row: Json | None) -> None:
        """Store or remove a label's tick, and schedule a rewrite of the report."""
        write_tick(self._path, key, row)
        self._write_soon()

    def mark(self, key: str, mark: marks.TrackMark | None) -> Json:
        """Store or remove the mark of a field run's track, and return the precision in words."""
        run = list(self._versions.values())[-1].run
        if not (isinstance(run, FieldRun) and any(t.key == key for t in run.footage.tracks)):
            raise InputError("The run has no such track. Reload the page.")
        marks.write_mark(self._path, key, mark)
        self._write_soon()
        footage = run.footage
        precision = marks.marked_precision(
            footage.tracks, marks.read_marks(self._path), footage.seed
        )
        return {"text": precision.text if precision.tracks else "No track is marked."}

    def _write_soon(self) -> None:
        """Schedule a rewrite of the report, since closing the terminal would skip `close`."""
        with self._ticking:
            self._report_is_behind = True
            self._catching_up.cancel()
            self._catching_up = threading.Timer(_QUIET, self._catch_up)
            self._catching_up.start()

    def _catch_up(self) -> None:
        """Rewrite the report after ticks, ignoring a failure."""
        with contextlib.suppress(InputError):  # `close` tries again, and says why it can't
            self._write()

    def look(self, image: str, change: UserEdit, box: Corners | None) -> Json:
        """Return the detections on an edited photo, ahead of any background job."""
        with self.jobs.turns.turn(urgent=True):
            return self._what_if(image).look(change, box)

    def confirm(self, image: str, change: UserEdit, box: Corners, label: str | None) -> str:
        """Start a job that tests an edit on shifted copies, and return the job's id."""
        return self.jobs.start(
            lambda: self._what_if(image).confirm(change, box, label), CONFIRMING_PASSES
        )

    def explain(self, image: str, box: Corners, label: str, versus: str | None, seed: int) -> str:
        """Start a job that explains a box, and return the job's id."""
        passes = resolve_options(None, signed=versus is not None, seed=seed).budget
        return self.jobs.start(
            lambda: self._explain(image, box, label, versus, seed), passes, self._write
        )

    def cause(self, image: str, error: str) -> str:
        """Start a job that finds the cause of a diagnosis's error, and return the job's id."""
        run = open_run(self._path)
        known = self.photos[image]
        if (
            run.manifest.kind != "diagnosis"
            or run.manifest.model.is_predictions
            or known.image is None
        ):
            raise InputError("Causes are found for the errors of a diagnosis that ran a model.")
        stored = known.image

        def work() -> Json:
            pixels = self.photos.pixels(image)
            card = find_cause(run, self._loaded_model, pixels, stored, error)
            return {"card": self._card(card, Photo((pixels.shape[1], pixels.shape[0]), {}, pixels))}

        return self.jobs.start(
            work, MAX_PASSES + run.manifest.settings.get("budget", 256), self._write
        )

    def close(self) -> None:
        """Stop all jobs, and rewrite the report if it is out of date."""
        self._catching_up.cancel()
        self.jobs.close()
        if self._report_is_behind:
            self._write()

    @property
    def _loaded_model(self) -> Detector:
        """Return the model, or raise InputError with the reason that there is none."""
        if self._model is None:
            raise InputError(self.no_model)
        return self._model

    @property
    def _manifest(self) -> Any:
        return list(self._versions.values())[-1].run.manifest

    def _start_what_if(self, image: str) -> WhatIf:
        pixels = self.photos.pixels(image)
        model = self._loaded_model.for_passes(_LONG_JOB)
        return WhatIf(model, pixels, self._manifest.threshold, self.photos.truth(image))

    def _explain(self, image: str, box: Corners, label: str, versus: str | None, seed: int) -> Json:
        """Explain a box, save the result in the run, and return its card.

        Only options that a command can express are used, so the card's command gives the same map.
        """
        model = self._loaded_model
        pixels = self.photos.pixels(image)
        path = self.photos[image].path
        options: dict[str, Any] = {"label": label, "versus": versus, "seed": seed}
        options["threshold"] = self._manifest.threshold
        detect = ModelImage(model, pixels).detect
        best = best_detections(model, detect, 1, options["threshold"], [label])
        is_best_detection = best and iou(np.array([box]), np.array([best[0].xyxy])) > 0.99
        box_text = None if is_best_detection else box_flag(box)
        corners: Any = box_text and box_text.split(",")
        options |= {} if box_text else {"top": 1}
        [explanation] = explain(model, pixels, box=corners, progress=False, **options)
        command = explain_command(
            path, model.source.flags, frame=self.photos[image].frame, box=box_text, **options
        )
        origin = {"image": self.photos[image].name, "image_id": image, "command": command}
        card = explanation_card(explanation, origin)
        name = result_name(explanation, path)
        kept = 'It is kept under Boxes, among those "explained on request".'
        try:
            write_result(self._path / ON_REQUEST / f"{name}.json", origin)
            explanation.save(self._path / ON_REQUEST / f"{name}.npz")
            card = replace(card, lines=[*card.lines, kept])
        except InputError as error:
            card = replace(card, warnings=[*card.warnings, f"This is not kept in the run. {error}"])
        return {"card": self._card(card, Photo.of([explanation]), has_own_photo=True)}

    def _write(self) -> None:
        """Write the run's tables and report again."""
        self._report_is_behind = False  # first, so that a change made meanwhile is not forgotten
        try:
            open_run(self._path).write(patience=_PATIENCE)
        except InputError as error:
            self._report_is_behind = True
            raise InputError(
                f"report.html lacks the newest results. {error} Once that is settled, detexplain "
                "report writes it again."
            ) from error


def _model_of(run: Run[Any, Any], given: Any) -> Detector:
    """Return the model to serve a run with.

    A run of stored predictions and a comparison have no single model, so any `given` model is
    accepted for them.
    """
    if given is not None and (
        run.manifest.model.is_predictions or run.manifest.kind == "comparison"
    ):
        return load_model(given)
    if run.manifest.kind == "comparison":
        raise InputError("A comparison has two models.")
    return run.open_model(given)
