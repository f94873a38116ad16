"""The findings that follow from the tracks alone: wrong classes, silence, and unsteadiness."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from detexplain.data.account import counted
from detexplain.data_checks.broken_model import CHECK_THE_SETUP
from detexplain.experiment.effect import judge, share_effect, units_needed
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    Severity,
    names_in_words,
    not_tested,
    passed,
)
from detexplain.findings.repairs import AddBackgrounds, LabelFrames
from detexplain.stats.bootstrap import wilson
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.jobs import weak_threshold
from detexplain.studies.field.marks import MarkedPrecision
from detexplain.studies.field.tracks import BRIEF, Track

TROUBLE = "trouble"  # the page's filter, and its values
UNEXPECTED, CHANGES, FLICKERS = "unexpected class", "changes class", "flickers"
MOMENT, STILL = "lasts a moment", "never moves"
_NEXT_TO_NONE = 0.03  # of the frames
_GRAVE, _NOTABLE = 0.5, 0.1  # shares of the objects and of the boxes
_LIMIT = 0.2  # the share of objects or stretches that "passed" rules out
_SHOWN = 5
_COLLECT = "detexplain repair picks the frames that are most worth labelling."

Tiles = Mapping[str, Picture]  # by a track's key


@dataclass(frozen=True, kw_only=True)
class Steadiness:
    """Counts over the tracks of the videos. Its fields are JSON keys of the summary."""

    objects: int  # the tracks that last longer than a moment
    flickering: int  # of those
    dropouts: int
    bridged: int  # the dropouts that a lower threshold for keeping a track would close
    keep_threshold: float
    changing: int  # the objects that change class
    class_changes: int
    outvoted: int  # the boxes whose class a vote over their track would change
    brief: int
    still: int


def steadiness_of(footage: Footage) -> Steadiness:
    tracks = [track for track in footage.tracks if track.stretch.fps]
    objects = [track for track in tracks if not track.is_brief]
    return Steadiness(
        objects=len(objects),
        flickering=sum(bool(track.gaps) for track in objects),
        dropouts=sum(len(track.gaps) for track in objects),
        bridged=sum(track.bridged_gaps for track in objects),
        keep_threshold=weak_threshold(footage.threshold),
        changing=sum(track.class_changes > 0 for track in objects),
        class_changes=sum(track.class_changes for track in objects),
        outvoted=sum(label != track.label for track in objects for label in track.labels),
        brief=len(tracks) - len(objects),
        still=sum(track.is_still for track in objects),
    )


def troubles_of(track: Track, footage: Footage) -> list[str]:
    """Return what is wrong with a track, in the words of the page's filter."""
    has_it = {
        UNEXPECTED: not footage.expect.allows(track.label),
        CHANGES: track.class_changes and not track.is_brief,
        FLICKERS: track.gaps,
        MOMENT: track.is_brief,
        STILL: track.is_still,
    }
    return [name for name, is_there in has_it.items() if is_there]


def _pictures(tracks: Sequence[Track], tiles: Tiles) -> list[Picture]:
    return [tiles[track.key] for track in tracks if track.key in tiles][:_SHOWN]


def expectation_results(
    footage: Footage, tiles: Tiles, why_not: Sequence[Picture]
) -> Iterator[Finding | Checked]:
    """Yield what follows from the user's word on which classes can be there."""
    expect = footage.expect
    if not expect.words:
        yield not_tested(
            "expect",
            "whether those classes are right. Name what can be there with --expect, or give "
            "--expect none.",
        )
    if not expect.is_empty_scene:
        yield from _silence(footage)
    if footage.unexpected:
        yield _unexpected(footage, [*_pictures(footage.unexpected, tiles), *why_not])
    elif expect.is_empty_scene:
        scenes = len(
            {
                (s.name, (n - s.start) // round(2 * (s.fps or 1)))
                for s in footage.stretches
                for n in s.numbers
            }
        )
        yield _none_seen(
            "unexpected-class", scenes, "stretches of two seconds or photos", "holds a false alarm"
        )
    elif expect.classes:
        fault = "is given another class in most of its boxes"
        yield _none_seen("unexpected-class", len(footage.lasting), "objects", fault)


def _none_seen(check: str, count: int, units: str, fault: str) -> Checked:
    """Return a pass if so many units without a fault rule out a fifth of them having it."""
    verdict = judge(share_effect(0, count), _LIMIT)
    if verdict.is_ruled_out:
        text = (
            f"none of {count:,} {units} {fault}, which rules that out for "
            f"{verdict.effect.high:.0%} or more of such."
        )
        return passed(check, [verdict], text)
    text = (
        f"none of {count:,} {units} {fault}, but it takes {units_needed(_LIMIT)} to rule that out "
        "for a fifth of them."
    )
    return not_tested(check, text)


def _silence(footage: Footage) -> Iterator[Finding]:
    """Yield a finding if the model finds next to nothing, or never finds an expected class."""
    expect = footage.expect
    boxes = [
        (t.stretch, n, label)
        for t in footage.tracks
        for n, label in zip(t.numbers, t.labels, strict=True)
    ]
    found = len({(stretch, number) for stretch, number, label in boxes if expect.allows(label)})
    read = counted(footage.frames, footage.unit)
    action = (
        f"{CHECK_THE_SETUP} If those are right, train with {footage.unit}s like these: {_COLLECT}"
    )
    if found <= _NEXT_TO_NONE * footage.frames:
        what = names_in_words(expect.classes, last="or") if expect.classes else "anything"
        where = f"only {found:,} of {read}" if found else f"none of {read}"
        yield Finding(
            kind="nothing-found",
            severity="stop" if expect.classes else "warn",
            text=f"At confidence {footage.threshold:g}, it finds {what} in {where}.",
            action=action
            if expect.classes
            else f"If nothing should be there, give --expect none. Otherwise: {action}",
            classes=expect.classes,
            figures={"found": found, "frames": footage.frames, "share": 1 - found / footage.frames},
            cost=0.9,
            repair=LabelFrames(),
        )
    elif absent := sorted(set(expect.classes) - {label for *_, label in boxes}):
        yield Finding(
            kind="nothing-found",
            severity="note",
            text=f"It finds no {names_in_words(absent, last='or')} in {read}.",
            action=(
                f"If one was in view, the model missed it. Train with {footage.unit}s that show "
                "one."
            ),
            classes=absent,
            figures={"found": 0, "frames": footage.frames, "share": 1.0},
            cost=0.5,
        )


def _unexpected(footage: Footage, pictures: Sequence[Picture]) -> Finding:
    wrong, tracks, expect = footage.unexpected, footage.tracks, footage.expect
    by_class = Counter(track.label for track in wrong)
    boxes = Counter(track.label for track in wrong for _ in track.numbers)
    named = names_in_words(
        [f"{label} ({by_class[label]:,})" for label, _ in boxes.most_common()], 3
    )
    share = boxes.total() / sum(len(track.numbers) for track in tracks)
    severity: Severity
    if expect.is_empty_scene:
        frames = len({(track.stretch, number) for track in wrong for number in track.numbers})
        share = frames / footage.frames
        severity = "stop" if share >= 2 * _NOTABLE else "warn"
        text = (
            f"Nothing should be there, but it raises {counted(len(wrong), 'false alarm')}, in "
            f"{frames:,} of {counted(footage.frames, footage.unit)}: {named}."
        )
        action = (
            f"Train with these {footage.unit}s as backgrounds. If this run has your dataset as "
            "--annotations, detexplain repair adds them to it."
        )
    else:
        severity = "stop" if share >= _GRAVE else "warn" if share >= _NOTABLE else "note"
        text = (
            f"{len(wrong):,} of the "
            f"{counted(len(tracks), 'track' if footage.unit == 'frame' else 'box')} "
            f"{'has' if len(wrong) == 1 else 'have'} a class that can't be there: "
            f"{named}. You expect only {names_in_words(expect.classes)}, and the others make "
            f"{share:.0%} of its boxes."
        )
        action = (
            f"If they are really there, add them to --expect. Otherwise train with {footage.unit}s "
            f"like these: {_COLLECT}"
        )
    return Finding(
        kind="unexpected-class",
        severity=severity,
        text=text,
        action=action,
        classes=[label for label, _ in boxes.most_common()],
        figures={"tracks": len(wrong), "all_tracks": len(tracks), "share": share},
        cost=0.45 + share / 2,
        boxes={TROUBLE: UNEXPECTED},
        repair=AddBackgrounds() if expect.is_empty_scene else LabelFrames(),
        pictures=pictures,
    )


def steadiness_results(
    footage: Footage, counts: Steadiness, tiles: Tiles
) -> Iterator[Finding | Checked]:
    """Yield a finding for each way in which tracks are unsteady, or what was ruled out."""
    if footage.unit != "frame":
        yield not_tested("steadiness", "steadiness, which needs a video.")
        return

    def finding(trouble: str, count: int, total: int, text: str, action: str) -> Finding:
        its = [track for track in footage.worst_first if trouble in troubles_of(track, footage)]
        is_common = trouble != STILL and (wilson(count, total).low or 0) >= _LIMIT
        return Finding(
            kind="unsteady",
            severity="warn" if is_common else "note",
            text=text,
            action=action,
            classes=[label for label, _ in Counter(track.label for track in its).most_common()],
            figures={
                TROUBLE: trouble,
                "tracks": count,
                "all_tracks": total,
                "share": count / total,
            },
            cost=0.05 if trouble == STILL else 0.4 * count / total,
            boxes={TROUBLE: trouble},
            repair=None if footage.expect.is_empty_scene else LabelFrames(),
            pictures=_pictures(its, tiles),
        )

    objects = counted(counts.objects, "object")
    if counts.changing:
        pairs = Counter(
            frozenset(pair)
            for t in footage.lasting
            for pair in zip(t.labels, t.labels[1:], strict=False)
            if pair[0] != pair[1]
        )
        text = (
            f"The class of {counts.changing:,} of {objects} changes on the way, "
            f"{counted(counts.class_changes, 'time')} "
            f"in all, most often between {names_in_words(sorted(pairs.most_common(1)[0][0]))}."
        )
        action = (
            "A vote on each track's class would end those changes, and rename "
            f"{counted(counts.outvoted, 'box')}. See that "
            "the winning class is the right one."
        )
        yield finding(CHANGES, counts.changing, counts.objects, text, action)
    if counts.flickering:
        text = (
            f"The box of {counts.flickering:,} of {objects} drops out and comes back, "
            f"{counted(counts.dropouts, 'time')} "
            "in all. A dropout need not be a miss, since the object may be hidden or the box false."
        )
        action = (
            f"Keeping a track while it has a box over {counts.keep_threshold:g} would close "
            f"{counts.bridged:,} of those dropouts."
            if counts.bridged
            else f"No box over {counts.keep_threshold:g} fills any of them, so a lower threshold "
            "won't help. Let a tracker wait half a second."
        )
        yield finding(FLICKERS, counts.flickering, counts.objects, text, action)
    if counts.brief:
        total = counts.brief + counts.objects
        text = (
            f"{counts.brief:,} of {counted(total, 'track')} "
            f"{'lasts' if counts.brief == 1 else 'last'} only one or two frames. Such boxes are "
            "mostly false."
        )
        yield finding(
            MOMENT,
            counts.brief,
            total,
            text,
            f"Waiting for {BRIEF + 1} frames before reporting an object would drop them.",
        )
    if counts.still:
        text = f"{counts.still:,} of {objects} never {'moves' if counts.still == 1 else 'move'}."
        action = (
            "See whether that is a real object, or a fixed part of the scene that it mistakes for "
            "one."
        )
        yield finding(STILL, counts.still, counts.objects, text, action)
    if not (counts.changing or counts.flickering):
        yield _none_seen("steadiness", counts.objects, "objects", "flickers or changes class")


def marks_results(precision: MarkedPrecision) -> Iterator[Finding | Checked]:
    """Yield what the user's marks show. Only a random sample can condemn or pass the model."""
    if precision.mean is None:
        yield not_tested("precision", precision.text)
        return
    verdict = judge(share_effect(precision.tracks - precision.right, precision.tracks), _LIMIT)
    if precision.is_random and verdict.is_ruled_out:
        yield passed(
            "precision",
            [verdict],
            f"at least four in five of its tracks are right. {precision.text}",
        )
    elif precision.right == precision.tracks:
        yield not_tested("precision", f"precision, which needs more marks. {precision.text}")
    else:
        wrong = verdict.effect.low if precision.is_random else 0
        yield Finding(
            kind="marked-wrong",
            severity="stop" if wrong >= _GRAVE else "warn" if wrong >= _NOTABLE else "note",
            text=precision.text,
            action=f"Train with frames that show the wrong ones: {_COLLECT}",
            figures={"share": verdict.effect.size},
            cost=verdict.effect.size,
            repair=LabelFrames(),
        )
