"""Running the data checks within a study: what they store during the run, and their findings."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from detexplain.core.errors import InputError, Notice
from detexplain.data.dataset import Sample
from detexplain.data.load import load_dataset
from detexplain.data_checks.backgrounds import background_results, count_backgrounds
from detexplain.data_checks.broken_model import constant_answers
from detexplain.data_checks.coarse_scores import coarse_score_findings
from detexplain.data_checks.leakage import (
    Leakage,
    find_leakage,
    leakage_results,
    pair_files,
    pair_pictures,
    split_without_leaks,
)
from detexplain.data_checks.split_lists import write_split_lists
from detexplain.data_checks.thin_classes import photos_by_class, thin_classes, thin_results
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, Picture, not_tested
from detexplain.io.files import digest
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import Manifest, read_manifest
from detexplain.runs.record import Record, records_digest
from detexplain.runs.setup import Setup
from detexplain.viz.outlines import TRUE

_KEY = "data"  # the key of the stored facts in the manifest's details
_THIN_PICTURES = 4


class DataFacts(BaseModel):
    """Results that need the image files or the training split, and so are stored with the run."""

    records: str  # a digest of the records that these facts describe
    compared: str = ""  # a digest of the files that were searched for near-duplicates
    no_training: str | None = None  # why the training split was not read
    training_photos: dict[str, int] | None = None  # by class
    training_backgrounds: tuple[int, int] | None = None  # images with no object, and all images
    leakage: Leakage | None = None
    thin_pictures: list[Picture] = []


def gather_data_facts(setup: Setup[Any], progress: bool) -> None:
    """Run the checks that need the image files, after each image's first pass, and store them."""
    records = [record for record in setup.folder.records() if record.detections is not None]
    facts = DataFacts(records=records_digest(records))
    evidence = Evidence(setup.folder.path, "twins")
    try:
        training = training_samples(setup)
    except InputError as error:
        facts.no_training = str(error)
    else:
        if setup.settings.annotations is not None or setup.model.is_classifier:
            facts.training_photos = photos_by_class((s.name, s.truth) for s in training)
            facts.training_backgrounds = count_backgrounds([sample.truth for sample in training])
        facts.compared, facts.leakage = _leakage(setup, training, evidence, progress)
    evidence.keep_only(facts.leakage.pictures if facts.leakage else [])
    by_id = {sample.id: sample for sample in setup.dataset.samples}
    facts.thin_pictures = _thin_pictures(
        setup, [by_id[r.image] for r in records if r.image in by_id]
    )
    setup.folder.store_detail(_KEY, facts.model_dump(mode="json"))


def outdate_data_facts(folder: RunFolder[Any]) -> None:
    """Mark the stored facts as out of date, because the training split may have changed.

    The result of the search for near-duplicates stays stored, and is reused if the files are the
    same.
    """
    if facts := stored_facts(read_manifest(folder.path)):
        folder.store_detail(_KEY, facts.model_copy(update={"records": ""}).model_dump(mode="json"))


def _leakage(
    setup: Setup[Any], training: Sequence[Sample], evidence: Evidence, progress: bool
) -> tuple[str, Leakage]:
    """Return a digest of both splits' files, and their leakage with its pictures and lists.

    The whole validation split is searched, whatever --limit says, since the lists must hold it all.
    """
    validation = [sample for sample in setup.dataset.samples if sample.path]
    compared = digest(
        *([ascii(_change_stamp(s)) for s in split] for split in (validation, training))
    )
    stored = stored_facts(read_manifest(setup.folder.path))
    if stored and stored.leakage and stored.compared == compared:
        leakage = stored.leakage
    else:
        leakage = find_leakage(validation, training, progress)
    leakage.pictures = list(pair_pictures(leakage, validation, training, evidence))
    leakage.files = list(pair_files(leakage, validation, training))
    leakage.lists = None
    if leakage.leaks and leakage.can_be_split and setup.is_whole:
        lists = split_without_leaks(leakage, validation, training)
        leakage.lists = write_split_lists(setup.folder.path, *lists, setup.dataset.split_lists)
    return compared, leakage


def _change_stamp(sample: Sample) -> tuple[object, ...]:
    """Return the metadata that shows whether an image has changed, without reading its file."""
    assert sample.path is not None
    status = sample.path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    labels = sorted({box.label for box in sample.truth or ()})
    return sample.id, sample.name, sample.path.absolute(), status.st_size, times, labels


def training_samples(setup: Setup[Any]) -> list[Sample]:
    """Return the training split, or raise InputError with the reason that there is none."""
    settings, account = setup.settings, setup.dataset.account
    if account.split in ("train", "trainval"):
        raise InputError("these are the training images themselves. Give another --split.")
    if not any(sample.path for sample in setup.dataset.samples):
        raise InputError("there are no photos to compare. Give their folder with --images.")
    with warnings.catch_warnings(action="ignore", category=Notice):
        # --images may hold the validation split alone, or every split.
        for images in dict.fromkeys(
            [settings.images, None] if settings.annotations else [settings.images]
        ):
            try:
                training = load_dataset(
                    images, settings.annotations, setup.model.is_classifier, "train"
                )
            except InputError as error:
                if "train" in (*account.other_splits, *setup.dataset.declared) and images is None:
                    raise InputError(f"the training split can't be read. {error}") from error
                continue
            names = training.match_labels(setup.model.labels, settings.class_map, whole=False)
            return [sample.renamed(names) for sample in training.samples if sample.path]
    raise InputError(
        "no training split was found. Give --annotations the data.yaml or the folder that has one."
    )


def _thin_pictures(setup: Setup[Any], validation: Sequence[Sample]) -> list[Picture]:
    """Save one example picture for each of the classes with the fewest validation photos."""
    evidence = Evidence(setup.folder.path, "thin")
    pictures = []
    photos = photos_by_class((sample.name, sample.truth) for sample in validation)
    for label in thin_classes(photos, setup.model.labels)[:_THIN_PICTURES]:
        sample, box = next(
            (s, b) for s in validation for b in s.truth or () if b.label == label and not b.crowd
        )
        if sample.path:
            # The run has already shown this image's notices.
            with warnings.catch_warnings(action="ignore", category=Notice):
                pixels = sample.pixels(setup.model.levels)
            pictures.append(evidence.save(pixels, label, sample.name, [(box.xyxy, TRUE)]))
    evidence.keep_only(pictures)
    return pictures


def stored_facts(manifest: Manifest) -> DataFacts | None:
    return DataFacts.model_validate(manifest.details[_KEY]) if _KEY in manifest.details else None


def current_facts(manifest: Manifest, records: Sequence[Record[Any]]) -> DataFacts | None:
    """Return the stored facts if they describe exactly these records, or else None."""
    facts = stored_facts(manifest)
    return facts if facts and facts.records == records_digest(records) else None


def data_results(
    manifest: Manifest,
    records: Sequence[Record[Any]],
    board: Scoreboard,
    *,
    alarms_measured: bool = False,
) -> Iterator[Finding | Checked]:
    """Yield the findings, and the passed or untested checks, of a run's data checks.

    `alarms_measured` says that false positives were counted on the user's own empty scenes.
    """
    if not records:
        return
    facts = current_facts(manifest, records) or DataFacts(
        records="", no_training="run the same command again to look for them."
    )
    # Only a loaded detector is checked for coarse scores. A Python function's scores are as its
    # author wrote them, and a classifier's often saturate at 1.
    if manifest.given.model and not manifest.model.is_classifier:
        tables = (record.detections for record in records if record.detections is not None)
        yield from coarse_score_findings(np.concatenate([[], *(t.confidence for t in tables)]))
    if not manifest.model.is_predictions:
        yield from constant_answers(records, manifest.threshold)
    if facts.leakage:
        yield from leakage_results(facts.leakage, board.images)
    else:
        yield not_tested("leakage", f"near-duplicates in training: {facts.no_training}")
    if any(record.truth is None for record in records):
        yield not_tested("classes", "thin classes and empty scenes, which need --annotations.")
        return
    if len(records) == 1:
        return  # the user asked about one photo, and needs no warning that one is too few
    photos = photos_by_class((record.file, record.truth) for record in records)
    in_split = manifest.details.get("dataset", {}).get("images", 0)
    yield from thin_results(
        board,
        photos,
        facts.training_photos,
        manifest.model.labels,
        facts.thin_pictures,
        not_run=max(0, in_split - len(records)),
    )
    if not manifest.model.is_classifier:
        validation = count_backgrounds([record.truth for record in records])
        yield from background_results(
            validation, facts.training_backgrounds, measured=alarms_measured
        )
