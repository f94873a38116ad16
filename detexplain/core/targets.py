"""Every accepted way to say what to explain, turned into a list of targets."""

from collections.abc import Iterable, Sequence
from typing import Any

from detexplain.core.detections import Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Size

TargetsLike = Target | Iterable[Target | tuple[Sequence[float], str]]


def as_targets(targets: TargetsLike, image_size: Size, labels: Sequence[str]) -> list[Target]:
    if hasattr(targets, "class_id"):
        targets = _from_supervision(targets, labels)
    items = list(targets) if isinstance(targets, Iterable) else [targets]
    found = [_as_target(item) for item in items]
    for target in found:
        x0, y0, x1, y1 = target.xyxy
        if target.confidence is not None:
            continue  # a model may place a box anywhere, and that too can be explained
        if x1 <= 0 or y1 <= 0 or x0 >= image_size[0] or y0 >= image_size[1]:
            raise InputError(
                f"The box {target.xyxy} lies outside the {image_size[0]}x{image_size[1]} image. "
                "Give X0,Y0,X1,Y1 in its pixels."
            )
        if max(x1, y1) <= 1 < min(image_size):
            raise InputError(
                f"The box {target.xyxy} is under one pixel. Give X0,Y0,X1,Y1 in pixels, not as "
                "fractions of the image."
            )
    return found


def _from_supervision(found: Any, labels: Sequence[str]) -> list[Target]:
    """Names win over ids, since another model may number its classes otherwise."""
    names = getattr(found, "data", {}).get("class_name")
    if names is None:
        ids = [-1] * len(found.xyxy) if found.class_id is None else found.class_id
        if not all(index in range(len(labels)) for index in ids):
            raise InputError(
                f"These Detections need a class_name, or a class_id under {len(labels)}."
            )
        names = [labels[index] for index in ids]
    scores = [None] * len(names) if found.confidence is None else found.confidence
    return [
        Target(xyxy, name, confidence=p)
        for xyxy, name, p in zip(found.xyxy, names, scores, strict=True)
    ]


def _as_target(item: Any) -> Target:
    match item:
        case Target():
            return item
        case (box, str(label)):
            return Target(box, label)
    raise InputError(
        "targets is a list whose items are detections, Target(xyxy, label) or (xyxy, label) "
        f"pairs; found {item!r:.60}."
    )
