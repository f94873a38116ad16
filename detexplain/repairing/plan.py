"""Planning a repair from the findings of some runs, and writing its dataset."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError, Notice, check_count
from detexplain.data.account import counted
from detexplain.data.dataset import Sample
from detexplain.findings.finding import names_in_words, ranked
from detexplain.findings.repairs import (
    AddBackgrounds,
    LevelLook,
    SplitAgain,
    SpreadCue,
)
from detexplain.io.images import has_over_8_bits
from detexplain.repairing import coco_writer, yolo_writer
from detexplain.repairing.additions import add_backgrounds, frames_to_label
from detexplain.repairing.augmentation import plan_augmentation
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.corrections import correct_labels, read_ticks_csv, ticks_of
from detexplain.repairing.cues import spread_cue
from detexplain.repairing.looks import level_look
from detexplain.repairing.result import Repair
from detexplain.repairing.source import TRAIN, SourceData, read_source, split_of
from detexplain.repairing.splitting import split_again
from detexplain.repairing.to_label import write_frames
from detexplain.repairing.training import training_recipe
from detexplain.repairing.writing import (
    image_folder,
    is_coco,
    name_photos,
    whole_folder,
    write_dataset,
)
from detexplain.runs.repaired import new_in_training
from detexplain.runs.run import Run
from detexplain.studies.audit.results import Audit
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.field.picking import empty_scenes, useful_frames
from detexplain.studies.field.results import FieldRun
from detexplain.studies.table import open_run

# Findings of these kinds carry a repair, unless a release before 0.4.0 stored them.
_REPAIRABLE = ("shortcut", "appearance", "limit", "background-alarms")


class RepairPlan:
    """The changes that some runs ask for in their dataset. Nothing is written before `write`."""

    def __init__(self, given: Sequence[Path], out: Path, seed: int, progress: bool) -> None:
        self._out, self._seed, self._progress = out, check_count("seed", seed, 0, 2**32), progress
        tables = [path for path in given if path.suffix.lower() == ".csv" and not path.is_dir()]
        self._runs = [_open(path) for path in dict.fromkeys(given) if path not in tables]
        if not self._runs:
            raise InputError(
                "Give the folder of an audit, a diagnosis or a field run to repair from."
            )
        self._check_out_is_new()
        self._source = read_source(self._runs)
        self._check_out_is_apart()
        self._changes: list[DatasetChange] = []
        self._not_repaired: list[str] = []
        self._notes = list(self._source.notes) if self._source else []
        self._findings = ranked(f for run in self._runs for f in run.results.findings)
        with warnings.catch_warnings(action="ignore", category=Notice):  # the runs have shown them
            self._plan_labels(tables)
            self._plan_split()
            self._plan_additions()
            self._plan_edits()
        refusals = list(self._not_repaired)
        self._list_the_rest()
        self._plan_training()
        if not self._changes or (refusals and all(c.kind == "augmentation" for c in self._changes)):
            raise InputError(self._nothing_to_write(refusals))
        if self._source:
            self._note_names_and_format(self._source)

    def _check_out_is_new(self) -> None:
        if self._out.exists() or self._out.is_symlink():
            raise InputError(f"{self._out} exists, and is left as it is. Give --out a new folder.")

    def _check_out_is_apart(self) -> None:
        """Refuse a folder whose files would be read as part of the source or of a run."""
        folders = {run.path for run in self._runs}
        if source := self._source:
            samples = [photo.sample for photo in source.photos]
            folders |= {sample.path.parent for sample in samples if sample.path} | {source.path}
        for folder in folders:
            if self._out.resolve().is_relative_to(folder.resolve()):
                raise InputError(
                    f"{self._out} lies in {folder}, which is read. Give --out a folder outside it."
                )

    def _attempt(self, what: str, make: Callable[[SourceData], DatasetChange]) -> None:
        """Make a change to the training split, or record why it can't be made."""
        try:
            if self._source is None:
                raise NotRepairable(
                    "No run names a dataset. Repeat the command that made the run with "
                    "--annotations, or give repair an audit of your dataset too."
                )
            if TRAIN not in self._source.splits:
                raise NotRepairable(
                    f"{self._source.path} has no training split. Run again, and give --annotations "
                    "the data.yaml or the folder that has one."
                )
            self._changes.append(make(self._source))
        except NotRepairable as error:
            self._not_repaired.append(f"{what}: {error}")

    def _plan_labels(self, tables: Sequence[Path]) -> None:
        """Correct the labels that a CSV lists, or else those that are ticked in the diagnoses."""
        diagnoses = [run for run in self._runs if isinstance(run, Diagnosis)]
        ticked = [(run, ticks_of(run.ticked_rows())) for run in diagnoses]
        if tables:
            rows = [tick for path in tables for tick in read_ticks_csv(path)]
            ticked = [((diagnoses or self._runs)[0], rows)]
        for run, ticks in ticked:
            if ticks and self._source is None:
                self._not_repaired.append("Ticked labels: the run's labels came from no file.")
            elif ticks and self._source:
                has_outlines = self._source.format.endswith("outlines")
                changes, skipped = correct_labels(ticks, self._source, split_of(run), has_outlines)
                self._changes += changes
                self._not_repaired += skipped

    def _plan_split(self) -> None:
        if any(isinstance(finding.repair, SplitAgain) for finding in self._findings):
            self._attempt("Leakage", lambda data: split_again(data, self._seed, self._progress))

    def _plan_additions(self) -> None:
        """Add the empty scenes that drew false alarms, and pick the field's frames to label."""
        frames: list[Sample] = []
        for run in self._runs:
            if any(isinstance(finding.repair, AddBackgrounds) for finding in run.results.findings):
                scenes = empty_scenes(run) if isinstance(run, FieldRun) else run.alarming_scenes()
                self._attempt("False alarms", lambda data, its=scenes: add_backgrounds(its, data))  # type: ignore[misc]
            if isinstance(run, FieldRun) and not run.footage.expect.is_empty_scene:
                frames += useful_frames(run)
        if frames:
            self._changes.append(frames_to_label(frames, self._class_names))

    @property
    def _class_names(self) -> list[str]:
        """Return the dataset's classes, or else those that the field runs expect or know."""
        if self._source:
            return self._source.class_names
        fields = (run for run in self._runs if isinstance(run, FieldRun))
        return [
            name
            for run in fields
            if not run.footage.expect.is_empty_scene
            for name in run.footage.expect.classes or run.manifest.model.labels
        ]

    def _plan_edits(self) -> None:
        """Plan the edits of training photos. The look comes last, so that patches get it too."""
        rng = np.random.default_rng(self._seed)
        steps = [finding.repair for finding in self._findings[::-1]]
        cues = {(s.label, s.place): s for s in steps if isinstance(s, SpreadCue)}
        looks = {s.label: s for s in steps if isinstance(s, LevelLook)}
        edits: list[SpreadCue | LevelLook] = [*cues.values(), *looks.values()]
        for step in edits:

            def make(source: SourceData, step: SpreadCue | LevelLook = step) -> DatasetChange:
                _check_editable(source)
                if isinstance(step, SpreadCue):
                    return spread_cue(step, source, rng)
                return level_look(step, source, rng)

            self._attempt(f"The {step.kind} of {step.label}", make)

    def _list_the_rest(self) -> None:
        """Say which findings have no repair, so that none is passed over in silence."""
        rest = [finding for finding in self._findings if finding.repair is None]
        if any(finding.kind in _REPAIRABLE for finding in rest):
            self._not_repaired.append(
                "Some findings were stored by an earlier release, without their repairs. Run that "
                "audit again."
            )
        if kinds := list(dict.fromkeys(f.kind for f in rest if f.kind not in _REPAIRABLE)):
            self._not_repaired.append(
                f"These findings have no automatic repair: {names_in_words(kinds, len(kinds))}. "
                "Their reports say what to do."
            )

    def _plan_training(self) -> None:
        """Work out the training command, with the augmentation that limits and differences need."""
        source = self._source
        task = "detect"
        if source and source.has_class_folders:
            task = "classify"
        elif source and "kpt_shape" in yolo_writer.kept_settings(source):
            task = "pose"
        is_split = any(change.kind == "split" for change in self._changes)
        images = len(source.of_split(TRAIN)) if source else 0
        self._recipe = training_recipe(self._runs[0], task, images, is_split)
        augmentation = plan_augmentation(self._findings, self._recipe)
        self._augmentation = augmentation.arguments
        self._changes += augmentation.changes()
        self._notes += augmentation.notes()

    def _nothing_to_write(self, refusals: Sequence[str]) -> str:
        """Return the message for runs that lead to no change in the data."""
        if refusals:
            return f"Nothing was written. {' '.join(refusals[:3])}"
        hint = "To correct labels, tick them in a diagnosis's report first."
        return " ".join(
            ["Nothing was written, since no finding has a repair.", *self._not_repaired, hint]
        )

    def _note_names_and_format(self, source: SourceData) -> None:
        """Name the files, and note what differs from the source for the sake of the new layout."""
        if renamed := name_photos(source, any(change.editor for change in self._changes)):
            self._notes.append(
                f"A number was added to the names of {counted(renamed, 'image')}, since others "
                "have them."
            )
        if is_coco(source) and any(photo.split != photo.old_split for photo in source.photos):
            self._notes.append(
                "A moved image or annotation gets a new id only if its own is taken."
            )
        if not (is_coco(source) or source.names_file or source.has_class_folders):
            crowds = sum(box.crowd for photo in source.photos for box in photo.truth)
            self._notes.append(
                f"The {source.format} labels are written as YOLO, which keeps each box and its "
                "class. It leaves out any outlines, attributes and ids"
                + (
                    f", and {counted(crowds, 'box')} marked as a crowd or as difficult."
                    if crowds
                    else "."
                )
            )

    def result(self, is_written: bool) -> Repair:
        """Return what the repair changes, and how to train on its dataset."""
        source, out = self._source, self._out
        data, command, training = None, None, ""
        if source:
            data = out if source.has_class_folders or is_coco(source) else out / yolo_writer.INDEX
        if source and TRAIN not in source.splits:
            training = f"{source.path} has no training split, so there is no command to train."
        elif source and is_coco(source):
            training = (
                f"Train as before, on {out / coco_writer.label_path(TRAIN)} with the images in "
                f"{out / image_folder(source, TRAIN)}."
            )
        elif data:
            command = self._recipe.command(data, self._augmentation)
            training = f"{self._recipe.note} To train:".strip()
        return Repair(
            path=out,
            is_written=is_written,
            data=data,
            changes=self._changes,
            not_repaired=self._not_repaired,
            notes=self._notes,
            splits={split: len(source.of_split(split)) for split in source.splits}
            if source
            else {},
            augmentation=self._augmentation,
            command=command,
            training=training,
        )

    def write(self) -> Repair:
        """Write the dataset, the frames to label, the record and the page."""
        result, source = self.result(is_written=True), self._source
        editors = [change.editor for change in self._changes if change.editor]
        with (
            whole_folder(self._out) as folder,
            warnings.catch_warnings(action="ignore", category=Notice),
        ):
            for change in (change for change in self._changes if change.kind == "frames"):
                write_frames(change.examples, self._class_names, folder)
            gained = (
                [p.sample for p in source.of_split(TRAIN) if p.old_split != TRAIN] if source else []
            )
            checksums = {s.group or s.source.checksum() for s in gained if s.source}
            # An earlier repair's additions are still in the training split.
            result.write_record(folder, sorted(checksums.union(*map(new_in_training, self._runs))))
            inside = None
            if result.command and result.data:
                inside = self._recipe.command(result.data, self._augmentation, self._out)
            result.write_page(folder, editors, self._seed, inside)
            if source:  # last, since it ends with the file that says what the folder holds
                write_dataset(source, editors, self._seed, folder, self._progress)
            self._check_out_is_new()
        return result


def _open(path: Path) -> Any:
    """Open a run folder, and refuse it unless its kind of study has findings to repair."""
    run: Run[Any, Any] = open_run(path)
    if not isinstance(run, Audit | Diagnosis | FieldRun):
        raise InputError(
            f"{path} holds a {run.manifest.kind}. Give the folder of an audit, a diagnosis or a "
            "field run."
        )
    return run


def _check_editable(source: SourceData) -> None:
    """Refuse to edit photos of more than 8 bits, since the edited copies would lose their depth."""
    for photo in source.of_split(TRAIN):
        if (path := photo.sample.path) and has_over_8_bits(path):
            raise NotRepairable(
                f"{path} has more than 8 bits a pixel, which an edited copy would lose. Convert "
                "the dataset to 8 bits, and audit that."
            )
