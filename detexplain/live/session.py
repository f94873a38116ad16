"""The operations that a live page can ask of its folder and models, independent of HTTP."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from detexplain.core.boxes import Corners, as_typed
from detexplain.core.errors import InputError, notify
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.live.jobs import Jobs
from detexplain.live.models import LiveModel, load_models
from detexplain.live.photos import Photos
from detexplain.live.report_writer import ReportWriter
from detexplain.live.snapshots import Snapshots
from detexplain.live.what_if import CONFIRMING_PASSES, UserEdit, WhatIf
from detexplain.methods.explain import explain
from detexplain.methods.resolve import resolve_options
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.embedding import card_data, encode
from detexplain.report.explanations import explanation_card, result_name, write_result
from detexplain.report.gallery import EVIDENCE, Card, Gallery, box_name
from detexplain.report.photos import Photo
from detexplain.report.requested import ON_REQUEST, view_name, with_requested
from detexplain.report.ticks import read_ticks, write_tick
from detexplain.studies.diagnose.causes.finder import MAX_PASSES
from detexplain.studies.diagnose.on_request import find_cause
from detexplain.studies.field import marks
from detexplain.studies.field.results import FieldRun

_LONG_JOB = 10_000  # the number of passes that the model's engine is chosen for


class Session:
    """A folder that is being served, with its models and its background jobs.

    If a model can't be loaded, the page can still be browsed, and `no_model` says why.
    """

    def __init__(self, path: Path, model: Any = None) -> None:
        self._path = path
        self._snapshots = Snapshots(path)
        self._models, reasons = load_models(path, self._snapshots.newest.run, model)
        self.no_model: str | None = None
        if reasons:
            self.no_model = (
                f"{'One model is missing.' if self._models else 'This page only browses:'} "
                f"{' '.join(reasons)} To explain boxes here, give a model in Python: "
                f"dx.view({str(path)!r}, model=...)."
            )
        self._what_if = lru_cache(4)(self._start_what_if)
        self._report = ReportWriter(path)
        self.jobs = Jobs()

    @property
    def photos(self) -> Photos:
        return self._snapshots.newest.photos

    def html(self) -> str:
        """Render the live page."""
        is_current = self._snapshots.refresh()
        snapshot = self._snapshots.newest
        notices = [notice for notice in (self.no_model, self._report.failure) if notice]
        if not is_current:
            notices.append("The counts lack the newest results, until you reload in a moment.")
        if snapshot.run and not (self._path / "summary.json").exists():
            notices.append(
                "This run is still being written, or was stopped. The page shows the images that "
                "are finished: reload it for more."
            )
        labels = [name for model in self._models.values() for name in model.detector.labels]
        live = {
            "notices": notices,
            "models": list(self._models),
            "labels": list(dict.fromkeys(labels)) or None,
            "seed": next((model.seed for model in self._models.values()), 0),
            "videos": snapshot.photos.videos,
            "images": [(key, p.name, p.classes) for key, p in snapshot.photos.known.items()],
        }
        page = with_requested(snapshot.page, with_uploads=True)
        return page.html({"live": live, "names": [entry.name for entry in page.gallery.entries]})

    def cards(self, names: Sequence[str]) -> list[Json]:
        """Return the cards of the named gallery entries, with every result that they now have."""
        gallery = self._gallery()
        entries = {entry.name: entry for entry in gallery.entries}
        if not entries.keys() >= set(names):
            raise InputError("The run has changed since this page was opened. Reload it.")
        by_source = defaultdict(list)
        for name in names:
            by_source[entries[name].source].append(entries[name])
        cards: dict[str, Json] = {}
        for source, members in by_source.items():
            photo, card_of = gallery.open(source)
            cards |= {entry.name: _live_card(card_of(entry.key), photo) for entry in members}
        return [cards[name] for name in names]

    def ticks(self, key: str | None = None, is_ticked: bool = False) -> Json:
        """Store the tick with this key, if one is given, and return all of the run's ticks."""
        if key is not None:
            write_tick(self._path, key, is_ticked)
            self._report.request()
        return {"ticks": read_ticks(self._path)}

    def mark(self, key: str, mark: marks.TrackMark | None) -> Json:
        """Store or remove the mark of a field run's track, and return the precision in words."""
        run = self._snapshots.newest.run
        if not (isinstance(run, FieldRun) and any(t.key == key for t in run.footage.tracks)):
            raise InputError("The run has no such track. Reload the page.")
        marks.write_mark(self._path, key, mark)
        self._report.request()
        footage = run.footage
        precision = marks.marked_precision(
            footage.tracks, marks.read_marks(self._path), footage.seed
        )
        return {"text": precision.text if precision.tracks else "No track is marked."}

    def upload(self, name: str, content: bytes) -> Json:
        """Store an uploaded photo, and return its key and its name."""
        key = self.photos.add(name, content, next(iter(self._models.values()), None))
        return {"image": key, "name": self.photos[key].name}

    def look(self, model: str, image: str, change: UserEdit, box: Corners | None) -> Json:
        """Return the detections on an edited photo, ahead of any background job."""
        with self.jobs.turns.turn(urgent=True):
            return self._what_if(model, image).look(change, box)

    def confirm(
        self, model: str, image: str, change: UserEdit, box: Corners, label: str | None
    ) -> str:
        """Start a job that tests an edit on shifted copies, and return the job's id."""
        return self.jobs.start(
            lambda: self._what_if(model, image).confirm(change, box, label), CONFIRMING_PASSES
        )

    def explain(
        self,
        model: str,
        image: str,
        box: Corners,
        label: str,
        versus: str | None,
        seed: int,
        card: str | None,
    ) -> str:
        """Start a job that explains a box, and return its id. The result joins the named card."""
        passes = resolve_options(None, signed=versus is not None, seed=seed).budget
        options = {"label": label, "versus": versus, "seed": seed}

        def work() -> Json:
            explanation, command = self._explained(self._model(model), image, box, options)
            photo = self.photos[image]
            origin = {"image": photo.name, "image_id": image, "frame": photo.frame}
            origin |= {"command": command, "side": model, "card": card}
            return self._kept(explanation, origin, result_name(explanation, photo.path))

        return self.jobs.start(work, passes)

    def cause(self, image: str, error: str, card: str) -> str:
        """Start a job that finds the cause of a diagnosis's error, and return the job's id."""
        run = self._snapshots.newest.run
        stored = self.photos[image].image
        is_diagnosis = run and run.manifest.kind == "diagnosis"
        if not (run and is_diagnosis) or run.manifest.model.is_predictions or stored is None:
            raise InputError("Causes are found for the errors of a diagnosis that ran a model.")

        def work() -> Json:
            model = self._model("").detector
            case = find_cause(run, model, self.photos.pixels(image), stored, error)
            self._report.request()
            result = self._result(card)
            tags = [tag for tag in result["tags"] if tag[0] not in (EVIDENCE, "cause")]
            evidence = "confirmed cause" if case.remedy else "map"
            return result | {"tags": [*tags, ("cause", case.cause), (EVIDENCE, evidence)]}

        return self.jobs.start(work, MAX_PASSES + run.manifest.settings.get("budget", 256))

    def close(self, *, wait: bool) -> None:
        """Stop all jobs, and have the report written if it is out of date."""
        self.jobs.close()
        if self._report.close(wait=wait):
            notify(f"{self._path / 'report.html'} gets the newest results in a few seconds.")
        elif self._report.failure:
            notify(self._report.failure)

    def _gallery(self) -> Gallery:
        return with_requested(self._snapshots.newest.page, with_uploads=True).gallery

    def _model(self, name: str) -> LiveModel:
        """Return the named model, or raise InputError with the reason that there is none."""
        if name not in self._models:
            raise InputError(self.no_model or "The page has no such model. Reload it.")
        return self._models[name]

    def _start_what_if(self, name: str, image: str) -> WhatIf:
        model = self._model(name)
        pixels = self.photos.pixels(image, model)
        detector = model.detector.for_passes(_LONG_JOB)
        threshold = detector.threshold if model.threshold is None else model.threshold
        return WhatIf(detector, pixels, threshold, self.photos.truth(image))

    def _explained(
        self, model: LiveModel, image: str, box: Corners, options: Json
    ) -> tuple[Explanation, str]:
        """Explain a box with only such options as a command has, and return that command too."""
        pixels = self.photos.pixels(image, model)
        options = options | {"threshold": model.threshold}
        [explanation] = explain(
            model.detector, pixels, box=as_typed(box), progress=False, **options
        )
        photo = self.photos[image]
        flags = {"frame": photo.frame, "box": box_flag(box)} | options
        return explanation, explain_command(photo.path, model.detector.source.flags, **flags)

    def _kept(self, explanation: Explanation, origin: Json, file: str) -> Json:
        """Save an explanation in the folder, and return the card that now shows it."""
        # The same map may be asked for on two cards, or of two models that agree.
        file += f"-{box_name(origin['card'], origin['side'])[:4]}"
        own_name = box_name(file, "explanation")
        try:
            write_result(self._path / ON_REQUEST / f"{file}.json", origin)
            explanation.save(self._path / ON_REQUEST / f"{file}.npz")
        except InputError as error:
            card = explanation_card(explanation, origin)
            card = replace(card, warnings=[*card.warnings, f"This is not kept. {error}"])
            data = _live_card(card, Photo.of([explanation]))
            return {"name": own_name, "card": data, "tags": [], "confidence": None}
        self._report.request()
        if origin["card"] in (entry.name for entry in self._snapshots.newest.page.gallery.entries):
            return self._result(origin["card"]) | {"view": view_name(explanation, origin)}
        return self._result(own_name)

    def _result(self, name: str) -> Json:
        """Return what the page needs to show an entry that a job has added or changed."""
        [card] = self.cards([name])
        entry = next(entry for entry in self._gallery().entries if entry.name == name)
        return {"name": name, "card": card, "tags": entry.tags, "confidence": entry.confidence}


def _live_card(card: Card, photo: Photo) -> Json:
    """Return a card's data, with its photo embedded unless the page can fetch that separately."""
    data = card_data(card, photo)
    if subject := card.subject:
        target = subject.target
        about: Json = {"xyxy": target.xyxy, "label": target.label, "versus": target.versus}
        about |= {"error": subject.error, "isExplained": subject.is_explained}
        data |= {"image": str(subject.image), "subject": about}
    # A track and an explanation keep their stored pictures, which still show once a file is gone.
    if not subject or subject.is_explained or card.track:
        data["photo"] = encode(photo.pixels, 800, 1 << 20)
    return data
