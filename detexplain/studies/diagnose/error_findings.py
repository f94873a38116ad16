"""Writing a finding for each costly type of error, with its classes, conditions and action."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from detexplain.core.boxes import SIZES, area
from detexplain.data.account import counted
from detexplain.data_checks.broken_model import CHECK_THE_SETUP, swapped_names
from detexplain.evaluation.errors import Error
from detexplain.evaluation.groups import TOO_FEW
from detexplain.evaluation.slices import SLICES, objects_called
from detexplain.findings.finding import Finding, names_in_words
from detexplain.runs.manifest import ModelInfo
from detexplain.studies.diagnose.gains import Gain
from detexplain.studies.diagnose.group_causes import ACTIONS, GroupCause
from detexplain.studies.diagnose.label_faults import BOXING_RULE, TROUBLES, UNLABELLED, nested_ratio
from detexplain.studies.diagnose.standing import Standing
from detexplain.studies.diagnose.tags import NOT_FOUND, TROUBLE

LEAST_ERRORS = 3
_LEAST_COST = 0.01  # the loss of F1 at which a type of error gets a finding
_WARN_COST = 0.03  # the loss of F1 at which that finding is a warning
_NOTHING = 0.02  # up to this recall, the model counts as finding nothing
_BLIND = 0.1  # up to this recall, the model counts as nearly blind to a class
_AS_MANY = 0.8  # a class has enough photos at this share of the other classes' median
_NAMES_WELL = 0.9  # the share of images whose best box must have a right class, to earn praise
_FOR_SLICES = {
    "small": "Train with more small objects, or train and run at a larger input size.",
    "large": "Train with more close-ups, or with scale augmentation.",
    "dark": "Collect more dark photos, or train with brightness augmentation.",
    "bright": "Collect more bright photos, or train with brightness augmentation.",
    "low-contrast": "Collect more dull photos, or train with contrast augmentation.",
    "blurred": "Collect more blurred photos, or train with blur augmentation.",
    "crowded": "Train with more crowded scenes, or with copy-paste augmentation.",
    "cut by the edge": "Train with random crops that cut objects.",
}


@dataclass(frozen=True)
class Story:
    """The wording of a finding on one type of error, with the classes that it concerns."""

    text: str
    action: str
    classes: Sequence[str]
    shown: Mapping[str, str] = field(default_factory=dict)  # page filters for its main errors


@dataclass(frozen=True)
class RunEvidence:
    """The run's other results, which a finding's advice must not contradict."""

    causes: Sequence[GroupCause] = ()
    gains: Sequence[Gain] = ()
    photos: Mapping[str, int] = field(default_factory=dict)  # per class; in training, if known


def error_findings(standing: Standing, known: RunEvidence, model: ModelInfo) -> Iterator[Finding]:
    """Yield a finding for each type of error that costs a point of F1 or more."""
    if swapped := list(swapped_names(standing.board, standing.threshold)):
        yield from swapped
        return
    if standing.objects and standing.right <= _NOTHING * standing.objects:
        yield _nothing_found(standing, known, model)
        return
    costs = {name: standing.cost(errors) for name, errors in standing.troubles.items()}
    for name, errors in standing.troubles.items():
        cost = costs[name]
        if len(errors) < LEAST_ERRORS or (cost < _LEAST_COST and name in TROUBLES):
            continue
        tell = _wrong_images if model.is_classifier else _STORIES[name]
        story = tell(standing, errors, known)
        praise = _names_well(standing) if name == "bad-boxes" else None
        if praise and cost >= max(costs.values()) / 2:
            # Rank this finding first. The other errors are then mostly boxes that fit too badly
            # even to be typed as localization errors.
            story = replace(story, text=f"{praise} {story.text}")
            cost = max(costs.values()) + 0.01
        story = _with_cause(story, [cause for cause in known.causes if cause.trouble == name])
        yield Finding(
            kind=name,
            severity="warn" if cost >= _WARN_COST else "note",
            text=story.text,
            action=story.action,
            classes=story.classes,
            figures={"errors": len(errors), "f1_cost": costs[name]},
            cost=cost,
            boxes={TROUBLE: name, **story.shown},
        )


def _with_cause(story: Story, causes: Sequence[GroupCause]) -> Story:
    """Return the story with the strongest confirmed group cause, and that cause's action."""
    confirmed = [cause for cause in causes if cause.confirmed]
    cause = max(confirmed, key=lambda c: (c.fixed - c.fixed_unedited) / c.errors, default=None)
    if cause is None or cause.edit is None:
        return story
    text = (
        f"{story.text} {cause.edit.capitalize()} fixes {cause.fixed} of {cause.errors} "
        f"{cause.group}, while a slight shift alone fixes {cause.fixed_unedited or 'none'}."
    )
    return replace(story, text=text, action=ACTIONS[cause.edit])


def _nothing_found(standing: Standing, known: RunEvidence, model: ModelInfo) -> Finding:
    """Return the finding for a model that finds almost no object, which suggests a bad setup."""
    found = f"only {standing.right:,}" if standing.right else "none"
    text = f"It finds {found} of the {standing.objects:,} objects"
    action = CHECK_THE_SETUP
    if model.is_predictions:
        text = f"The stored boxes match {found} of the {standing.objects:,} objects"
        action = (
            "No other reading of the file fits better, but check it before the model: its boxes "
            "must be of these very images, and in their own pixels, not the model's input's."
        )
    if not standing.boxes:
        text = f"It finds nothing: no box is over the threshold, for {standing.objects:,} objects"
    elif 2 * len(standing.troubles["wrong-class"]) > standing.boxes:
        text += ", since its boxes have the wrong class"
        action = "Check that --names lists the classes in the model's order."
    story = _with_cause(Story(f"{text}.", action, ()), known.causes)
    return Finding(
        kind="nothing-found",
        severity="stop",
        text=story.text,
        action=story.action,
        figures={"found": standing.right, "objects": standing.objects},
        cost=0.9,
        boxes=NOT_FOUND,
    )


def _more_examples(labels: Sequence[str], known: RunEvidence) -> str:
    """Advise more examples of these classes, unless they have about as many as most, or more."""
    others = [count for label, count in known.photos.items() if label not in labels]
    fewest = min((known.photos.get(label, 0) for label in labels), default=0)
    names = names_in_words(labels)
    if not labels:
        return "Look at the missed objects for what they share, and train with more like those."
    if not others or fewest < _AS_MANY * np.median(others):
        return f"Train with more examples of {names}."
    return (
        f"Photos of {names} are not rare in this data, so look at the missed ones for what they "
        "share, and check their labels."
    )


def _main_classes(errors: Sequence[Error], position: int) -> tuple[list[str], str]:
    """Return up to two classes with a fair share of the errors, and a clause that names them.

    `position` is the index of the class in each error's `labels`.
    """
    counts = Counter(error.labels[position] for error in errors).most_common(2)
    main = [(label, count) for label, count in counts if count >= max(0.15 * len(errors), 2)]
    words = names_in_words([f"{label} ({count:,})" for label, count in main])
    return [label for label, _ in main], f", most often {words}" if main else ""


def _missed(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the missed objects, leading with the weakest class or slice if there is one."""
    text = f"It misses {len(errors):,} of the {standing.objects:,} objects"
    classes, most_often = _main_classes(errors, 0)
    if not standing.weak_spots:
        size, gap = _by_size(standing, errors)
        action = _more_examples(classes, known)
        if size in _FOR_SLICES:
            action = f"Run more images to be sure of that gap. If it holds: {_FOR_SLICES[size]}"
        return Story(f"{text}{most_often}.{gap}", action, classes)
    (tag, name, group, members), *others = standing.weak_spots
    shown = {"slice" if tag == "slice" else "true class": name}
    if tag == "class" and (blind := _blind_spots(standing, name)):
        return replace(blind, text=f"{text}. {blind.text}", shown=shown)
    called = name if tag == "class" else f"{objects_called(name)} ({SLICES[name].meaning})"
    rest = (len(errors) - len(members)) / (standing.objects - group.objects)
    text += (
        f", above all {called}: {len(members) / group.objects:.0%} of those, against {rest:.0%} "
        "of the rest."
    )
    weak = [label for kind, label, *_ in standing.weak_spots if kind == "class"]
    if also := [label for kind, label, *_ in others if kind == "class"]:
        text += f" It is also weak on {names_in_words(also, 2)}."
    action = _FOR_SLICES.get(name, f"Train with more {objects_called(name)}.")
    return Story(
        text, action if tag == "slice" else _more_examples([name], known), weak or classes, shown
    )


def _blind_spots(standing: Standing, weakest: str) -> Story | None:
    """Describe the classes that are almost never found, if `weakest` is one of them."""
    blind = {
        label: group
        for label, group in standing.groups.classes.items()
        if group.verdict != TOO_FEW and group.found <= _BLIND * group.objects
    }
    found = sum(group.found for group in blind.values())
    objects = sum(group.objects for group in blind.values())
    if weakest not in blind or objects == standing.objects:
        return None
    names = sorted(blind, key=lambda label: -blind[label].objects)
    rest = (standing.right - found) / (standing.objects - objects)
    return Story(
        f"It is nearly blind to {names_in_words(names, 5)}: it finds {found:,} of those "
        f"{objects:,}, against {rest:.0%} of the rest.",
        "Check that its training photos label every one of those, under these very names.",
        names,
    )


def _by_size(standing: Standing, errors: Sequence[Error]) -> tuple[str, str]:
    """Return the size that is missed far more often than another, and a sentence on that gap.

    The gap is reported even if it is not significant, since the reader will see it in the tables.
    """
    missed = Counter(name for error in errors for name in standing.slices_of(error))
    sizes = {
        name: group.objects
        for name, group in standing.groups.slices.items()
        if name in SIZES and group.objects >= 15
    }
    ranked = sorted(sizes, key=lambda name: missed[name] / sizes[name])
    if (
        not ranked
        or missed[ranked[-1]] / sizes[ranked[-1]] - missed[ranked[0]] / sizes[ranked[0]] < 0.15
    ):
        return "", ""
    most, least = (
        f"{missed[name]:,} of {sizes[name]:,} {name}" for name in (ranked[-1], ranked[0])
    )
    return ranked[-1], (
        f" They are {most} objects against {least} ones. The objects of one image fail together, "
        "so these images can't confirm that gap."
    )


def _confused(standing: Standing, errors: Sequence[Error], opening: str) -> Story:
    """Describe wrong classes: `opening`, followed by the most confused pairs of classes."""
    pairs = [
        (pair, n)
        for pair, n in standing.confusions[:2]
        if n >= max(0.1 * len(errors), LEAST_ERRORS)
    ]
    if not pairs:
        return Story(
            f"{opening}, and no pair of classes stands out.",
            "Train for longer, or train a larger model.",
            [],
        )
    words = names_in_words(
        [f"{truth} called {called} ({count:,})" for (truth, called), count in pairs]
    )
    (truth, called), _ = pairs[0]
    return Story(
        f"{opening}, most often {words}.",
        f"Check the labels of {truth} and {called}. If they are right, add examples that tell the "
        "two apart, or merge the classes.",
        list(dict.fromkeys(label for pair, _ in pairs for label in pair)),
    )


def _wrong_class(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe a detector's boxes that have the wrong class."""
    return _confused(standing, errors, f"{len(errors):,} of its boxes have the wrong class")


def _wrong_images(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe a classifier's errors: images that get no class, or the wrong one."""
    if errors[0].kind == "missed":
        return Story(f"It gives no class for {len(errors):,} images.", "Leave out --threshold.", [])
    return _confused(
        standing, errors, f"It gives {len(errors):,} of {standing.objects:,} images the wrong class"
    )


def _bad_boxes(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the boxes that fit badly, and whether they tend to be too large or too small."""
    classes, most_often = _main_classes(errors, 0)
    sizes = np.array(
        [area(np.array([target.xyxy for target in error.targets])) for error in errors]
    )
    ratios = sizes[:, 0] / sizes[:, 1]
    how = ""
    if (ratios > 1.5).mean() >= 0.75:
        how = f" They are mostly too loose, at {np.median(ratios):.1f} times the label's area."
    elif (ratios < 1 / 1.5).mean() >= 0.75:
        how = (
            f" They mostly take a part of the object, at {np.median(ratios):.0%} of the label's "
            "area."
        )
    return Story(
        f"{len(errors):,} of its boxes have the right class but fit badly, under IoU "
        f"0.5{most_often}.{how}",
        "Check that training and validation labels are drawn by one rule, and redraw those that "
        "are not. If they are, train for longer or at a larger input size.",
        classes,
    )


def _names_well(standing: Standing) -> str | None:
    """Return a sentence that says so if nearly every image's best box has a right class."""
    labelled = [
        image.above(standing.threshold) for image in standing.board.images if image.counted.any()
    ]
    right = sum(bool(image.same_class[:1].any()) for image in labelled)
    if len(standing.board.classes) < 2 or right < _NAMES_WELL * len(labelled):
        return None
    return (
        "It names things well but boxes them badly: its best box has the right class in "
        f"{right:,} of {len(labelled):,} images."
    )


def _false_alarms(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the false alarms, and whether they may be real objects that lack a label."""
    classes, most_often = _main_classes(errors, 0)
    board = standing.board
    images = len(board.images)
    text = (
        f"It raises {counted(len(errors), 'false alarm')} in {counted(images, 'image')}, "
        f"{len(errors) / images:.2g} an image{most_often}."
    )
    review = "Go through label_review.csv, and label those that are real objects."
    # An image that holds the class must not be advised as a background: training on it with no
    # labels would teach the model to ignore real objects.
    beside = sum(any(box.label == e.labels[0] for box in e.image.truth) for e in errors)
    if 2 * beside >= len(errors):
        text += (
            f" {beside:,} of them lie in images that hold their class, so labels may be missing."
        )
        return Story(text, review, classes)
    backgrounds = "Add scenes that truly hold no such object to the training set, as backgrounds."
    right = board.confidence[board.hit & board.shown(standing.threshold)]
    typical = np.median([error.predicted.confidence or 0 for error in errors if error.predicted])
    if not len(right) or typical < np.quantile(right, 0.25):
        return Story(text, f"Look at them first. {backgrounds}", classes)
    text += " They are as confident as its right boxes, so labels may be missing."
    return Story(text, f"{review} {backgrounds}", classes)


def _duplicates(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the duplicate boxes, with advice that agrees with the NMS trials."""
    classes, most_often = _main_classes(errors, 0)
    text = f"{len(errors):,} of its boxes repeat an object that it has already found{most_often}."
    tried = [gain for gain in known.gains if gain.kind == "nms"]
    if not tried:
        return Story(text, "Try a lower --nms-iou, which --trials nms measures.", classes)
    if advised := [gain for gain in tried if gain.advised]:
        return Story(text, f"Use {' '.join(advised[0].flags)}.", classes)
    why = "Its NMS can't be changed" if tried[0].skipped else "No other --nms-iou clearly helped"
    return Story(
        text, f"{why}, so check whether the training labels box some objects twice.", classes
    )


def _unlabelled(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the detections of classes that the dataset never labels."""
    counts = Counter(error.labels[0] for error in errors).most_common()
    names = names_in_words([f"{label} ({count:,})" for label, count in counts], 3)
    text = (
        f"It finds {names}, which no image of the dataset has a label of, so those boxes count as "
        f"wrong. Without them, {standing.right / max(standing.boxes - len(errors), 1):.0%} of its "
        "boxes are right."
    )
    action = "Look at them. If they are real, label them, or leave those classes out where it runs."
    return Story(text, action, [label for label, _ in counts])


def _boxing_rule(standing: Standing, errors: Sequence[Error], known: RunEvidence) -> Story:
    """Describe the classes whose labels are drawn much smaller than the model's boxes."""
    boxes = [error for error in errors if error.predicted]
    classes = list(standing.label_faults.boxed_smaller)
    text = (
        f"The labels of {names_in_words(classes)} seem to be drawn by another rule than the model "
        f"learnt: {len(boxes):,} of its boxes each hold a label of their class, and are typically "
        f"{np.median(list(map(nested_ratio, boxes))):.0f} times as large."
    )
    action = (
        "Agree on one rule for those boxes, and redraw the labels or train on them. Until then "
        "their scores say little."
    )
    return Story(text, action, classes)


_STORIES = {
    "missed": _missed,
    "wrong-class": _wrong_class,
    "bad-boxes": _bad_boxes,
    "false-alarms": _false_alarms,
    "duplicates": _duplicates,
    UNLABELLED: _unlabelled,
    BOXING_RULE: _boxing_rule,
}
