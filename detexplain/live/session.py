"""What a live page can ask of a run and its model. It knows nothing of HTTP."""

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
from detexplain.studies.table import open_run

_PARTS = ("run.json", "records", "extended", ON_REQUEST)  # whose times tell that a run has changed
_VERSIONS = 4  # that open tabs can still ask about
_PATIENCE = 3  # seconds, for the lock of a run that another command writes
_QUIET = 5  # seconds after the last tick, when the report is written again
_LONG_JOB = 10_000  # passes


@dataclass(frozen=True)
class Version:
    """The run as it was when a tab opened it. A box's number means nothing in another."""

    name: str
    run: Run[Any, Any]
    page: Page
    photos: Photos


class Session:
    def __init__(self, path: Path, model: Any = None) -> None:
        self._path, self._versions, self._lock = path, dict[str, Version](), threading.Lock()
        self.jobs, self._ticking, self._report_is_behind = Jobs(), threading.Lock(), False
        self._catching_up = threading.Timer(_QUIET, self._catch_up)
        self._what_if = lru_cache(4)(self._start_what_if)
        self._model: Detector | None = None
        self.no_model: str | None = None  # why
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
        with self._lock:
            times = (self._path / part for part in _PARTS)
            name = "-".join(str(part.stat().st_mtime_ns) for part in times if part.exists())
            if name not in self._versions:
                run = open_run(self._path)
                version = Version(name, run, run.page(live=True), Photos(run))
                self._versions = dict(list(self._versions.items())[1 - _VERSIONS :]) | {
                    name: version
                }
            return self._versions[name]

    @property
    def photos(self) -> Photos:
        return list(self._versions.values())[-1].photos

    def html(self) -> str:
        version, notices = self.newest(), [self.no_model] if self.no_model else []
        summary, records = self._path / "summary.json", self._path / "records"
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
            "images": [(key, known.name) for key, known in version.photos.known.items()],
        }
        return version.page.html({"live": live})

    def cards(self, version: str, numbers: list[int]) -> list[Json]:
        if version not in self._versions:
            raise InputError("The run has changed since this page was opened. Reload it.")
        gallery, by_source = self._versions[version].page.gallery, defaultdict(list)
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
        data = card_data(card, photo)
        if subject := card.subject:
            target = {"xyxy": subject.target.xyxy, "label": subject.target.label}
            data |= {"image": str(subject.image), "subject": target | {"error": subject.error}}
        return data | (
            {"photo": encode(photo.pixels, 800, 1 << 20)} if has_own_photo or not subject else {}
        )

    def tick(self, key: str, row: Json | None) -> None:
        with self._ticking:
            write_tick(self._path, key, row)
            self._report_is_behind = True
            # Soon, and not only at the end, which a closed terminal never reaches.
            self._catching_up.cancel()
            self._catching_up = threading.Timer(_QUIET, self._catch_up)
            self._catching_up.start()

    def _catch_up(self) -> None:
        with contextlib.suppress(InputError):  # `close` tries again, and says why it can't
            self._write()

    def look(self, image: str, change: UserEdit, box: Corners | None) -> Json:
        with self.jobs.turns.turn(urgent=True):
            return self._what_if(image).look(change, box)

    def confirm(self, image: str, change: UserEdit, box: Corners, label: str | None) -> str:
        return self.jobs.start(
            lambda: self._what_if(image).confirm(change, box, label), CONFIRMING_PASSES
        )

    def explain(self, image: str, box: Corners, label: str, versus: str | None, seed: int) -> str:
        passes = resolve_options(None, signed=versus is not None, seed=seed).budget
        return self.jobs.start(
            lambda: self._explain(image, box, label, versus, seed), passes, self._write
        )

    def cause(self, image: str, error: str) -> str:
        run, known = open_run(self._path), self.photos[image]
        if (
            run.manifest.kind != "diagnosis"
            or run.manifest.model.is_predictions
            or known.image is None
        ):
            raise InputError("Causes are found for the errors of a diagnosis that ran a model.")
        stored = known.image

        def work() -> Json:
            pixels = self.photos.pixels(image)
            card = find_cause(run, self._loaded, pixels, stored, error)
            return {"card": self._card(card, Photo((pixels.shape[1], pixels.shape[0]), {}, pixels))}

        return self.jobs.start(
            work, MAX_PASSES + run.manifest.settings.get("budget", 256), self._write
        )

    def close(self) -> None:
        self._catching_up.cancel()
        self.jobs.close()
        if self._report_is_behind:
            self._write()

    @property
    def _loaded(self) -> Detector:
        if self._model is None:
            raise InputError(self.no_model)
        return self._model

    @property
    def _manifest(self) -> Any:
        return list(self._versions.values())[-1].run.manifest

    def _start_what_if(self, image: str) -> WhatIf:
        pixels = self.photos.pixels(image)
        model = self._loaded.for_passes(_LONG_JOB)
        return WhatIf(model, pixels, self._manifest.threshold, self.photos.truth(image))

    def _explain(self, image: str, box: Corners, label: str, versus: str | None, seed: int) -> Json:
        """Through the options of a command, which then gives the same map."""
        model, pixels, path = self._loaded, self.photos.pixels(image), self.photos[image].path
        how: dict[str, Any] = {"label": label, "versus": versus, "seed": seed}
        how["threshold"] = self._manifest.threshold
        detect = ModelImage(model, pixels).detect
        best = best_detections(model, detect, 1, how["threshold"], [label])
        typed = (
            None
            if best and iou(np.array([box]), np.array([best[0].xyxy])) > 0.99
            else box_flag(box)
        )
        corners: Any = typed and typed.split(",")
        how |= {} if typed else {"top": 1}
        [explanation] = explain(model, pixels, box=corners, progress=False, **how)
        command = explain_command(path, model.source.flags, box=typed, **how)
        origin = {"image": self.photos[image].name, "image_id": image, "command": command}
        card, name = explanation_card(explanation, origin), result_name(explanation, path)
        kept = 'It is kept under Boxes, among those "explained on request".'
        try:
            write_result(self._path / ON_REQUEST / f"{name}.json", origin)
            explanation.save(self._path / ON_REQUEST / f"{name}.npz")
            card = replace(card, lines=[*card.lines, kept])
        except InputError as error:
            card = replace(card, warnings=[*card.warnings, f"This is not kept in the run. {error}"])
        return {"card": self._card(card, Photo.of([explanation]), has_own_photo=True)}

    def _write(self) -> None:
        self._report_is_behind = True
        try:
            open_run(self._path).write(patience=_PATIENCE)
        except InputError as error:
            raise InputError(
                f"report.html lacks the newest results. {error} Once that is settled, detexplain "
                "report writes it again."
            ) from error
        self._report_is_behind = False


def _model_of(run: Run[Any, Any], given: Any) -> Detector:
    """A run of stored predictions, or of two models, has none of its own: any may be tried."""
    if given is not None and (
        run.manifest.model.is_predictions or run.manifest.kind == "comparison"
    ):
        return load_model(given)
    if run.manifest.kind == "comparison":
        raise InputError("A comparison has two models.")
    return run.open_model(given)
