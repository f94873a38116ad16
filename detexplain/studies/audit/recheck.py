"""Testing an audit's findings again on another model, by replaying the audit's own trials."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.labels import match_label
from detexplain.data.account import Account, counted
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.sources import ImageFile
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.experiment.effect import paired_effect
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.trials import Trial
from detexplain.findings.finding import Finding, names_in_words
from detexplain.findings.recheck import (
    FATES,
    Fate,
    Recheck,
    Rechecks,
    counterpart,
    fate_of,
    recheck,
    repeated,
)
from detexplain.findings.replay import PairedTest, TrialPair, read_tests
from detexplain.runs.record import Payload, Record, with_groups
from detexplain.runs.repaired import new_in_training
from detexplain.runs.settings import RunSettings
from detexplain.runs.setup import Setup
from detexplain.runs.trials import TrialJob, TrialRunner
from detexplain.stats.bootstrap import wilson
from detexplain.stats.exact import LEAST_IMAGES
from detexplain.studies.audit import alarms
from detexplain.studies.audit.results import Audit
from detexplain.studies.audit.summary import HARDLY

_OF_RECALL = ("weak-class", "nothing-found", "swapped-names", "constant", "broken-export")
_ALARMS = "background-alarms"
# A passed check of the same name rules these kinds of finding out.
_OF_THE_DATA = ("leakage", "thin-class", "no-backgrounds", _ALARMS)
_NEW_ALARMS = 0.2  # the share of empty scenes with a false alarm that "gone" rules out

Outcomes = list[tuple[Outcome, Outcome]]


def recheck_audit(
    a: Audit, b: Audit, out: Path, open_model: Callable[[], Detector], progress: bool
) -> Rechecks:
    """Return the fate of each of A's findings with B's model. The passes are stored under `out`."""
    findings, own = a.results.findings, b.results.findings
    tests = {n: read_tests(a.path, f.tests) for n, f in enumerate(findings) if f.tests}
    has_alarms = any(finding.kind == _ALARMS for finding in findings)
    replay = _Replay(a, b, open_model(), out, progress) if tests or has_alarms else None
    outcomes = replay.run([test for its in tests.values() for test in its]) if replay else {}
    rows = []
    for number, finding in enumerate(findings):
        if replay and number in tests:
            fates = [replay.judge(test, *outcomes[id(test)]) for test in tests[number]]
            worst = min((fate for fate, _ in fates), key=FATES.index)
            row = recheck(finding, worst, " ".join(text for _, text in fates))
        elif finding.kind == _ALARMS and any(f.kind == "nothing-found" for f in own):
            rows.append(recheck(finding, "not tested", "B finds next to nothing in any image."))
            continue
        elif replay and finding.kind == _ALARMS:
            row = recheck(finding, *replay.alarms())
        else:
            row = recheck(finding, "not tested", "")
        rows.append(row if row.status != "not tested" else _from_own_audit(finding, row, own, b))
    return Rechecks(rows, replay.passes if replay else 0, replay.notes if replay else [])


def _from_own_audit(finding: Finding, row: Recheck, own: Sequence[Finding], b: Audit) -> Recheck:
    """Return what B's own audit says of a finding that no replay has settled."""
    if again := counterpart(finding, own):
        return repeated(finding, again)
    is_trained_on = finding.kind == _ALARMS and new_in_training(b) & {
        r.sha256 for r in b.background_records()
    }
    for check in b.results.checked:
        if (
            finding.kind in _OF_THE_DATA
            and check.check == finding.kind
            and check.status == "passed"
            and not is_trained_on
        ):
            return recheck(finding, "gone", f"B's audit passed: {check.text}")
    if finding.kind in _OF_RECALL and not any(other.kind in _OF_RECALL[1:] for other in own):
        return _from_recall(finding, b)
    if finding.kind == "data-cue":
        return replace(row, evidence="It is a fault of the data, and B's audit does not show it.")
    unknown = "B's audit does not repeat it, but holds nothing that rules it out."
    return replace(row, evidence=row.evidence or unknown)


def _from_recall(finding: Finding, b: Audit) -> Recheck:
    """Return the fate of a finding that a model finds hardly anything, from B's recall."""
    records = with_groups(r for r in b.folder.records() if r.detections is not None)
    board = Scoreboard([record.scored(b.manifest.model.labels) for record in records])
    counts = {}
    for label in finding.classes or [None]:  # type: ignore[list-item]
        chosen = board.object_class == label if label else np.ones(len(board.object_class), bool)
        found, objects = (int(n.sum()) for n in board.recall_counts(b.manifest.threshold, chosen))
        counts[label or "objects"] = found, objects
    text = names_in_words([f"{found:,} of {total:,} {c}" for c, (found, total) in counts.items()])
    is_gone = all((wilson(*count).low or 0) > HARDLY for count in counts.values())
    return recheck(finding, "gone" if is_gone else "not tested", f"B finds {text}.")


class _Replay:
    """B's model on A's images, without any that B is known to have been trained on."""

    def __init__(self, a: Audit, b: Audit, model: Detector, out: Path, progress: bool) -> None:
        self._a, self._model, self._out, self._progress = a, model, out, progress
        self._threshold, self._trained_on = b.manifest.threshold, new_in_training(b)
        self._records = {r.image: r for r in a.folder.records() if r.detections is not None}
        self.passes = 0
        self.notes: list[str] = []

    def _start(self, records: Sequence[Record[Any]], name: str) -> Setup[Payload] | None:
        """Start a run of B's model on those of the records' images that can still test it."""
        unseen = [record for record in records if record.sha256 not in self._trained_on]
        files = [(record, self._a.unchanged_file(record)) for record in unseen]
        samples = tuple(Sample(r.image, r.file, ImageFile(p), r.size, ()) for r, p in files if p)
        for count, reason in (
            (len(records) - len(unseen), "B's training split has"),
            (len(unseen) - len(samples), "are gone or have changed"),
        ):
            if count:
                self.notes.append(f"Left out: {counted(count, 'image')} of A's that {reason}.")
        if not samples:
            return None
        settings = RunSettings(
            model=self._model,
            annotations=Dataset(samples, Account(source="A's images", images=len(samples))),
            out=self._out / name,
            threshold=self._threshold,
            workers=1,
        )
        setup = Setup(settings, Payload)
        manifest = setup.manifest(name, None).model_copy(update={"forgets_earlier_requests": True})
        setup.check(manifest)
        setup.start(manifest)
        job = TrialJob(setup.model, self._threshold)
        setup.execute(job, setup.unfinished(job), "replay", self._progress)
        return setup

    def run(self, tests: Sequence[PairedTest]) -> dict[int, tuple[PairedTest, Outcomes]]:
        """Return, by each test's `id`, the part of it that B could take, and B's outcomes."""
        wanted = {image for test in tests for pair in test.pairs for image, _ in _sides(pair)}
        setup = self._start([r for r in self._records.values() if r.image in wanted], "replay")
        if setup is None:
            return {id(test): (replace(test, pairs=[]), []) for test in tests}
        usable = {sample.id for sample in setup.samples}
        results = {}
        with setup.workers(TrialJob(setup.model, self._threshold), len(usable)) as work:
            runner = TrialRunner(setup, work)
            for test in tests:
                pairs = [
                    pair
                    for pair in test.pairs
                    if self._own_name(pair.label) and all(i in usable for i, _ in _sides(pair))
                ]
                made = iter(runner.run([side for pair in pairs for side in _sides(pair)]))
                outcomes = [(next(made)[p.places[0]], next(made)[p.places[1]]) for p in pairs]
                results[id(test)] = replace(test, pairs=pairs), outcomes
        self.passes += sum(record.passes for record in setup.folder.records())
        return results

    def _own_name(self, label: str) -> str | None:
        """Return B's name for one of A's classes, or None if B has no such class."""
        index = match_label(label, self._model.labels)
        return None if index is None else self._model.labels[index]

    def judge(self, whole: PairedTest, test: PairedTest, after: Outcomes) -> tuple[Fate, str]:
        """Return the fate of one test, and the figures behind it in words."""
        if len(test.pairs) < min(LEAST_IMAGES, len(whole.pairs)):
            return "not tested", "Too few of its images, or none of its classes, are left for B."
        before = [
            tuple(
                self._records[i].trials[t.key][n]
                for (i, t), n in zip(_sides(p), p.places, strict=True)
            )
            for p in test.pairs
        ]
        on_b = replace(
            test, pairs=[replace(p, label=self._own_name(p.label) or "") for p in test.pairs]
        )
        # A model that finds nothing has no shortcut either, and that is no repair.
        seen = [sum(any(o.winner for o in pair) for pair in side) for side in (before, after)]
        if 2 * seen[1] < seen[0]:
            return (
                "not tested",
                f"B finds only {seen[1]} of the {seen[0]} objects that A found here.",
            )
        values = test.values(before), on_b.values(after)
        effects = test.effect(before), on_b.effect(after)
        both = (values[0][:, 0] > 0) & (values[1][:, 0] > 0) | (not test.of_found)
        # The gains are halved, since a paired test takes values from 0 to 1.
        gains = [(1 + side[both, 0] - side[both, 1]) / 2 for side in values]
        images = [pair.image for pair, is_kept in zip(test.pairs, both, strict=True) if is_kept]
        half = paired_effect(gains[0], gains[1], images)
        fate = fate_of(*effects, replace(half, size=2 * half.size), test.least, test.limit)
        form = "{:.0%}" if test.reading == "wins" else "{:.2f}"
        a, b, most = (
            form.format(max(v, 0)) for v in (effects[0].size, effects[1].size, effects[1].high)
        )
        return fate, (
            f"A: {test.words.replace('{}', a, 1)}. B: {b}, and at most {most}, on "
            f"{counted(effects[1].units, 'image')}."
        )

    def alarms(self) -> tuple[Fate, str]:
        """Return the fate of A's false alarms on empty scenes."""
        records = with_groups(self._a.background_records())
        setup = self._start(records, alarms.FOLDER)
        own = (
            {r.image: r for r in setup.folder.records() if r.detections is not None}
            if setup
            else {}
        )
        self.passes += sum(record.passes for record in own.values())
        records = [record for record in records if record.image in own]

        def has_alarm(record: Record[Any], threshold: float) -> bool:
            return bool(record.detections and len(record.detections.above(threshold)))

        before = [has_alarm(record, self._a.manifest.threshold) for record in records]
        if not any(before):
            return "not tested", (
                "No scene with a false alarm is left that B was not trained on. Audit B with other "
                "empty scenes as --backgrounds."
            )
        after = [has_alarm(own[record.image], self._threshold) for record in records]
        groups, none = [record.group or record.image for record in records], [0] * len(records)
        effects = [
            paired_effect(first, second, groups)
            for first, second in ((before, none), (after, none), (before, after))
        ]
        text = (
            f"Of {counted(len(records), 'empty scene')}, A raises a false alarm in {sum(before):,} "
            f"and B in {sum(after):,}."
        )
        return fate_of(effects[0], effects[1], effects[2], _NEW_ALARMS / 4, _NEW_ALARMS), text


def _sides(pair: TrialPair) -> tuple[tuple[ImageId, Trial], tuple[ImageId, Trial]]:
    """Return a pair's two trials, each with its image."""
    other = pair.image if pair.control_image is None else pair.control_image
    return (pair.image, pair.treated), (other, pair.control)
