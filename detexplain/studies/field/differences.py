"""Finding how the field's pictures differ from the training data. This takes no pass."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import area, clipped
from detexplain.core.errors import InputError
from detexplain.core.frame import shrink, size_of
from detexplain.data.dataset import Sample
from detexplain.data_checks.properties import PROPERTIES
from detexplain.experiment.effect import Effect, judge
from detexplain.findings.finding import Checked, names_in_words, not_tested, passed
from detexplain.perturb.edits import Adjust, Edit, Move, Pad, Turn
from detexplain.runs.record import with_groups
from detexplain.stats.ranks import separation
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.looks import measure_look, uprightness
from detexplain.studies.field.payload import FrameAt
from detexplain.system.threads import usable_cores

CHECK = "unlike-training"
MEASURED_FRAMES = 150
LEAST_PICTURES = 8
SIZE, SHAPE, RESOLUTION, ORIENTATION = "object size", "shape of frame", "resolution", "orientation"
_TRAITS = {trait.name: trait for trait in PROPERTIES if trait.name not in ("vignette", "noise")}
CLEAR_AUC = 0.8  # from which a difference is named
_LEAST_RATIO = {SIZE: 1.4, SHAPE: 1.25, RESOLUTION: 1.5}  # between the medians; 1.1 for the rest
_LEAST_SCENES = 30  # for a test of orientation, whose sign in any one picture is weak
_SIGMAS = 2.4
_EXAMPLES = 5  # training photos on which an edit is matched to the difference


@dataclass(frozen=True)
class Training:
    """The measured photos of the training data."""

    looks: dict[str, np.ndarray]  # by property. Sizes are listed for objects, the rest for photos
    uprightness: np.ndarray
    examples: list[np.ndarray]  # a few of the photos, reduced


@dataclass(frozen=True)
class Difference:
    """One way in which the field's pictures differ from the training photos."""

    name: str
    auc: float  # the share of pairs of one field picture and one training photo that differ so
    ratio: float | None  # of the field's median to the training data's
    words: str  # a sentence without its full stop
    edit: Edit  # which makes a labelled photo differ in the same way
    edit_words: str


def measure_training(model: Detector, samples: Sequence[Sample]) -> Training:
    """Measure labelled photos. One that can't be read is passed over, as an audit reports those."""

    def measured(
        number: int, sample: Sample
    ) -> tuple[dict[str, float], np.ndarray, np.ndarray, np.ndarray | None] | None:
        try:
            pixels = sample.pixels(model.levels)
        except InputError:
            return None
        boxes = np.reshape([box.xyxy for box in sample.truth or () if not box.crowd], (-1, 4))
        example = shrink(pixels, 448) if number < 2 * _EXAMPLES else None
        return (
            measure_look(pixels),
            _log_sizes(boxes, size_of(pixels)),
            uprightness(pixels)[0],
            example,
        )

    with ThreadPoolExecutor(usable_cores()) as pool:
        rows = list(filter(None, pool.map(measured, range(len(samples)), samples)))
    if len(rows) < LEAST_PICTURES:
        raise InputError(f"it takes {LEAST_PICTURES} labelled photos that can be read.")
    looks, sizes, features, examples = zip(*rows, strict=True)
    by_name = {name: np.array([look[name] for look in looks]) for name in looks[0]}
    shown = [example for example in examples if example is not None][:_EXAMPLES]
    return Training(by_name | {SIZE: np.concatenate(sizes)}, np.array(features), shown)


def _log_sizes(xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the logarithm of each box's side, as a share of its picture's longer side."""
    return np.asarray(np.log(np.sqrt(np.maximum(area(clipped(xyxy, size)), 1)) / max(size)))


def field_looks(footage: Footage, frames: Sequence[FrameAt]) -> dict[str, np.ndarray]:
    """Return each property's values in the field. Sizes are those of the model's own tracks."""
    looks = [footage.records[frame.record].payload.looks[frame.number] for frame in frames]
    sizes = [
        np.median(_log_sizes(np.array(track.xyxy), track.stretch.size))
        for track in footage.lasting
        if footage.expect.allows(track.label)
    ]
    if len(sizes) < LEAST_PICTURES:  # objects that it hardly finds may still get a weak box
        weak = (_log_sizes(frame.boxes.xyxy[:1], frame.stretch.size) for frame in frames)
        sizes = list(np.concatenate(list(weak)))
    return {name: np.array([look[name] for look in looks]) for name in looks[0]} | {
        SIZE: np.array(sizes)
    }


def find_differences(
    model: Detector, footage: Footage, frames: Sequence[FrameAt], training: Training
) -> Iterator[Difference]:
    """Yield each property in which the field lies clearly apart from the training data."""
    looks, pictures = field_looks(footage, frames), f"The field's {footage.unit}s"
    for name in (SIZE, SHAPE, RESOLUTION, *_TRAITS):
        ours, theirs = looks[name], training.looks[name]
        if min(len(ours), len(theirs)) < LEAST_PICTURES or (name == SIZE and model.is_classifier):
            continue
        middles = np.exp([np.median(ours), np.median(theirs)]).tolist()
        ratio, apart = middles[0] / middles[1], separation(ours, theirs)
        auc = apart.auc if ratio > 1 else 1 - apart.auc
        if auc < CLEAR_AUC or max(ratio, 1 / ratio) < _LEAST_RATIO.get(name, 1.1):
            continue
        edit: Edit
        if name == SIZE:
            words = (
                f"Its boxes in the field are {'smaller' if ratio < 1 else 'larger'} than the "
                f"training data's objects, at {ratio:.2g} times their size"
            )
            edit, edit_words = (
                Move(scale=round(ratio, 2)),
                "shrunk as much" if ratio < 1 else "enlarged as much",
            )
        elif name == SHAPE:
            words = (
                f"{pictures} are {middles[0]:.2f} times as wide as high, and the training photos "
                f"{middles[1]:.2f} times"
            )
            edit, edit_words = Pad(round(middles[0], 2)), "padded to that shape"
        elif name == RESOLUTION:
            side = max(model.prepare(training.examples[0]).size)
            if ratio > 1 or _LEAST_RATIO[name] * middles[0] > side:  # the model would shrink both
                continue
            words = (
                f"{pictures} are smaller than the training photos: {middles[0]:.0f} pixels across, "
                f"against {middles[1]:.0f}"
            )
            edit, edit_words = Adjust("resolution", round(ratio, 3)), "shrunk as much"
        else:
            direction = _TRAITS[name].higher if ratio > 1 else _TRAITS[name].lower
            words = (
                f"{pictures} are {direction.words} than the training photos, in {auc:.0%} of pairs"
            )
            strength = _matching_strength(
                training, name, direction.adjustment, direction.strengths, ratio
            )
            edit, edit_words = (
                Adjust(direction.adjustment, strength),
                f"made as much {direction.words}",
            )
        yield Difference(name, auc, ratio, words, edit, edit_words)
    yield from _turned(footage, frames, training)


def no_difference(footage: Footage, frames: Sequence[FrameAt], training: Training) -> Checked:
    """Return a pass for the properties in which a clear difference is ruled out, if any."""
    looks, verdicts = field_looks(footage, frames), {}
    for name in (SIZE, SHAPE, *_TRAITS):
        if min(len(looks[name]), len(training.looks[name])) >= LEAST_PICTURES:
            apart = separation(looks[name], training.looks[name])
            far = max(apart.high, 1 - apart.low)
            verdicts[name] = judge(
                Effect(max(apart.auc, 1 - apart.auc), 0.5, far, apart.fewest), CLEAR_AUC
            )
    if not (clear := {name: verdict for name, verdict in verdicts.items() if verdict.is_ruled_out}):
        return not_tested(
            CHECK,
            f"differences from the training data. None is clear, and more {footage.unit}s would "
            "settle that.",
        )
    text = (
        f"no {names_in_words(list(clear), len(clear), 'or')} tells {len(frames)} of the field's "
        f"{footage.unit}s from the training photos in {CLEAR_AUC:.0%} of pairs."
    )
    return passed(CHECK, list(clear.values()), text)


def _matching_strength(
    training: Training, name: str, adjustment: str, strengths: Sequence[float], ratio: float
) -> float:
    """Return the strength, within its range, at which an edit changes a property by `ratio`."""
    strengths = (*strengths, strengths[-1] ** 1.5 if adjustment != "blur" else 2.5)
    changes = [
        [
            abs(measure_look(Adjust(adjustment, s).apply(photo))[name] - measure_look(photo)[name])
            for s in strengths
        ]
        for photo in training.examples
    ]
    reached = np.maximum.accumulate(np.median(changes, axis=0))
    return round(float(np.interp(abs(np.log(ratio)), reached, strengths)), 3)


def _turned(
    footage: Footage, frames: Sequence[FrameAt], training: Training
) -> Iterator[Difference]:
    """Yield a difference if the field's pictures look more like the training photos when turned.

    A linear discriminant learns from the training photos which way is up. The frames of one video
    count as one scene.
    """
    scenes = {
        record.image: record.group or record.image
        for record in with_groups(footage.records.values())
    }
    by_scene = {
        scenes[frame.record]: footage.records[frame.record].payload.uprightness[frame.number]
        for frame in frames
    }
    if len(by_scene) < _LEAST_SCENES:
        return
    spread = training.uprightness.std(axis=0) + 1e-6
    known = training.uprightness / spread
    weights = np.linalg.solve(
        known.T @ known / len(known) + np.eye(len(spread)), known.mean(axis=0)
    )
    scores = np.array(list(by_scene.values())) @ (weights / spread)
    scores = np.hstack([scores, -scores])  # after 0, 1, 2 and 3 quarter turns clockwise
    sigmas = scores.sum(axis=0) / np.maximum(np.sqrt((scores**2).sum(axis=0)), 1e-9)
    quarters = int(sigmas.argmax())
    if quarters and sigmas[quarters] >= _SIGMAS and sigmas[0] < 1:
        share = float(np.mean(scores[:, quarters] > scores[:, 0]))
        how = "turned over" if quarters == 2 else "turned on their side"
        words = (
            f"The field's {footage.unit}s seem to be {how}: {share:.0%} of them look more like the "
            f"training photos after a turn of {90 * quarters}° clockwise"
        )
        yield Difference(ORIENTATION, share, None, words, Turn(4 - quarters), f"{how} too")
