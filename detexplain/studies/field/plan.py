"""A field study, from its settings to a finished run folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from detexplain.core.boxes import as_typed
from detexplain.core.errors import InputError, notify
from detexplain.core.labels import find_label
from detexplain.data.account import counted
from detexplain.data.dataset import ImageId
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, Picture, not_tested, sorted_results
from detexplain.io.video import read_photo_or_frame
from detexplain.methods.explain import explain
from detexplain.probe.tally import counting_passes
from detexplain.runs.manifest import read_manifest
from detexplain.runs.timing import planned_passes
from detexplain.studies.field.advice import TRIED_FRAMES, judge_changes, setting_finding
from detexplain.studies.field.changes import plan_changes
from detexplain.studies.field.differences import CHECK, MEASURED_FRAMES
from detexplain.studies.field.findings import troubles_of
from detexplain.studies.field.footage import Footage, telling_frames
from detexplain.studies.field.jobs import DetailJob, ScanJob
from detexplain.studies.field.marks import SAMPLE, in_random_order
from detexplain.studies.field.payload import FrameAt, spread_frames, trial_table
from detexplain.studies.field.pictures import frame_evidence
from detexplain.studies.field.results import FieldRun
from detexplain.studies.field.settings import FIELD, NONE, FieldSettings
from detexplain.studies.field.setup import FieldSetup, length_of
from detexplain.studies.field.summary import DETAIL, CloserLook
from detexplain.studies.field.tracks import Track
from detexplain.studies.field.training import LABELLED_IMAGES, MOST_TESTED, TrainingComparison
from detexplain.viz import overlay
from detexplain.viz.outlines import PREDICTED

_KEPT_FRAMES = 300  # the most frames that the run keeps a picture of, beside the tried ones
_WITH_STORY = 30  # tracks that get several frames
_TILES = 5  # for each kind of trouble
_LEAST_TRIED = 8  # frames. On fewer, no change could be told from chance
_MAP_PASSES = 200


class FieldPlan:
    """A field study whose settings have been checked, and which is ready to run."""

    def __init__(self, settings: FieldSettings) -> None:
        self._settings = settings
        self._setup = setup = FieldSetup(settings)
        self._expect = _expected(settings.expect, setup.model.labels)
        self._changes, self._skipped = plan_changes(setup.model, settings.trials)
        if self._expect == [NONE]:  # any change that blinds the model would look best
            self._changes, self._skipped = [], {}
        manifest = setup.manifest(FIELD.kind, FIELD.command)
        details = {"expect": self._expect, "videos": setup.lengths, "photos": setup.photos}
        details |= {"class_map": dict(settings.class_map), "most_frames": setup.most_frames}
        self._manifest = manifest.model_copy(
            update={"forgets_earlier_requests": True, "details": manifest.details | details}
        )
        setup.check(self._manifest)
        self._scan = ScanJob(setup.model, setup.threshold)
        self._training = (
            None if settings.annotations is None else TrainingComparison(setup, settings)
        )

    def describe(self) -> str:
        return self._setup.describe(self._plan())

    def _plan(self) -> str:
        setup = self._setup
        frames = sum(length_of(sample) for sample, _ in setup.unfinished(self._scan))
        tried = TRIED_FRAMES * sum(change.model.passes_per_image for change in self._changes)
        others = _MAP_PASSES * bool(self._expect) + (1 + MOST_TESTED) * LABELLED_IMAGES * bool(
            self._training
        )
        planned = planned_passes(
            setup.model, tried + (frames + others) * setup.model.passes_per_image
        )
        text = (
            f"{planned} Frames and photos to read: {frames:,} of {setup.dataset.account.images:,}."
        )
        if not self._changes:
            return text
        return f"{text} {counted(len(self._changes), 'change')} to try on up to {TRIED_FRAMES}."

    def scan(self, progress: bool) -> None:
        """Find the boxes in every chosen frame."""
        setup = self._setup
        plan = self._plan() if progress else ""
        setup.start(self._manifest)
        setup.folder.drop_details([DETAIL])
        setup.announce(plan, progress)
        setup.execute(self._scan, setup.unfinished(self._scan), "find", progress)

    def run(self, progress: bool) -> FieldRun:
        setup = self._setup
        self.scan(progress)
        if waiting := sum(setup.read(sample.id) is None for sample in setup.chosen):
            notify(f"{waiting:,} clips or photos are other shards'. The last shard to end goes on.")
        else:
            self._look_closer(progress)
        return FieldRun(
            setup.folder.path, setup.samples, None if waiting else self._settings.fail_on
        )

    def _footage(self) -> Footage:
        folder = self._setup.folder
        return Footage(read_manifest(folder.path), folder.records())

    def _look_closer(self, progress: bool) -> None:
        """Keep pictures, try the changes, compare with the training data, and store the results."""
        folder, evidence = self._setup.folder, Evidence(self._setup.folder.path, "field")
        self._read_details(self._footage(), progress)
        footage = self._footage()
        stored = CloserLook(records=footage.digest)
        results = self._advise(footage, stored, evidence)
        if self._training:
            frames = spread_frames(footage.stretches, MEASURED_FRAMES)
            frames = [f for f in frames if f.number in footage.records[f.record].payload.looks]
            found, stored.differences = self._training.compare(footage, frames, evidence, progress)
            results += found
            stored.passes = self._training.passes
        else:
            text = "differences from the training data. Give that data as --annotations."
            results.append(not_tested(CHECK, text))
        stored.findings, stored.checked = sorted_results(results)
        for track in _tiled(footage):
            frame, box = FrameAt(track.stretch, track.numbers[track.best]), track.target(track.best)
            caption = f"{box.label} {box.confidence:.2f}"
            for picture in frame_evidence(
                folder, evidence, frame, caption, [(box.xyxy, PREDICTED)]
            ):
                stored.tiles[track.key] = picture
        stored.why_not = self._why_not(footage, evidence)
        folder.store_detail(DETAIL, stored.model_dump(mode="json"))
        shown = [picture for finding in stored.findings for picture in finding.pictures]
        evidence.keep_only([*shown, *stored.tiles.values(), *stored.why_not])

    def _read_details(self, footage: Footage, progress: bool) -> None:
        """Decode the few frames that need a picture, a measure of their look, or further passes."""
        setup = self._setup
        tried = spread_frames(footage.stretches, TRIED_FRAMES if self._changes else 0)
        measured = spread_frames(footage.stretches, MEASURED_FRAMES if self._training else 0)
        kept = [*_pictured(footage), *tried, *measured[len(measured) // 2 :][:1]]
        fields: dict[ImageId, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for name, frames in (("kept", kept), ("measured", measured), ("tried", tried)):
            for frame in frames:
                fields[frame.record][name].append(frame.number)
        job = DetailJob(setup.model, setup.threshold, self._changes)
        wanted = {image: dict(numbers) for image, numbers in fields.items()}
        pending = [
            (sample, footage.records[sample.id])
            for sample in setup.chosen
            if sample.id in wanted
            and not replace(job, **wanted[sample.id]).is_done(footage.records[sample.id])  # type: ignore[arg-type]
        ]
        with setup.workers(job, len(pending)) as work:
            work(list(pending), "look closer", progress, wanted)

    def _advise(
        self, footage: Footage, stored: CloserLook, evidence: Evidence
    ) -> list[Finding | Checked]:
        """Judge the changes, and return the finding for the best, or why none is advised."""
        results: list[Finding | Checked] = [
            not_tested("trials", f"another --{kind}. {reason}")
            for kind, reason in self._skipped.items()
        ]
        if not self._changes:
            return results
        frames = [
            frame
            for frame in spread_frames(footage.stretches, TRIED_FRAMES)
            if all(
                trial_table(c.name, frame.number) in footage.records[frame.record].tables
                for c in self._changes
            )
        ]
        if len(frames) < _LEAST_TRIED:
            text = f"what would help, which takes {_LEAST_TRIED} photos or 4 seconds of video."
            return [*results, not_tested("trials", text)]
        stored.trials = judge_changes(footage, frames, self._changes)
        folder = self._setup.folder
        for change in (change for change in stored.trials if change.advised):
            results.append(
                setting_finding(
                    footage, frames, change, read_manifest(folder.path), folder, evidence
                )
            )
        return results

    def _why_not(self, footage: Footage, evidence: Evidence) -> list[Picture]:
        """Map the worst track of an unexpected class against the likeliest expected class."""
        folder, model = self._setup.folder, self._setup.model
        if not (footage.unexpected and footage.expect.classes) or model.class_term == "one-hot":
            return []
        track = footage.unexpected[0]
        frame = FrameAt(track.stretch, track.numbers[track.best])
        seen = [*track.labels, *(other.label for other in footage.tracks)]
        rival = max(
            footage.expect.classes, key=lambda name: (name in track.labels, seen.count(name))
        )
        record = folder.read(frame.record, maps=True)
        assert record is not None
        key = f"{track.key} not {rival}"
        if key not in record.maps:
            try:
                pixels = read_photo_or_frame(
                    track.stretch.path, frame.number if track.stretch.fps else None, model.levels
                )
            except InputError:  # the run has reported that file
                return []
            box = track.target(track.best)
            with counting_passes() as tally:
                maps = explain(
                    model,
                    pixels,
                    box=as_typed(box.xyxy),
                    label=box.label,
                    versus=rival,
                    threshold=footage.threshold,
                    seed=footage.seed,
                    progress=False,
                )
            folder.add(replace(record, maps={key: maps}, passes=tally.passes))
            return self._why_not(footage, evidence)  # drawn from the stored map, as on a rerun
        [explanation] = record.maps[key]
        scene = explanation.scene()
        caption = f"Why {track.label} (red) and not {rival} (blue)"
        picture = overlay.tinted(scene, overlay.map_frame(scene), 400)
        return [evidence.save(picture, caption, track.stretch.where(frame.number))]


def _expected(words: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return --expect in the model's own spelling."""
    if [word.lower() for word in words] == [NONE]:
        return [NONE]
    if NONE in words and NONE not in labels:
        raise InputError("--expect takes classes, or else none. Give one or the other.")
    return sorted({labels[find_label(word, labels)] for word in words})


def _tiled(footage: Footage) -> list[Track]:
    """Return the tracks that findings show: the worst few with each kind of trouble."""
    by_trouble = defaultdict(list)
    for track in footage.worst_first:
        for trouble in troubles_of(track, footage):
            by_trouble[trouble].append(track)
    return list(dict.fromkeys(track for tracks in by_trouble.values() for track in tracks[:_TILES]))


def _pictured(footage: Footage) -> list[FrameAt]:
    """Return the frames to keep a picture of: each track's best, and more of the worst tracks."""
    sample = in_random_order(footage.tracks, footage.seed)[:SAMPLE]
    first = [*_tiled(footage), *footage.examples[:_WITH_STORY], *sample]
    stories = [*first[:_WITH_STORY], *footage.worst_first[:_WITH_STORY]]
    frames = [telling_frames(track)[0] for track in first]
    frames += [frame for track in stories for frame in telling_frames(track)]
    frames += [telling_frames(track)[0] for track in footage.worst_first]
    return list(dict.fromkeys(frames))[:_KEPT_FRAMES]
