"""Converting every accepted way to say what to explain into a list of `Target`s."""

from collections.abc import Iterable, Sequence
from typing import Any

from detexplain.core.detections import Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Size

TargetsLike = Target | Iterable[Target | tuple[Sequence[float], str]]


def as_targets(targets: TargetsLike, image_size: Size, labels: Sequence[str]) -> list[Target]:
    """Convert targets, (box, label) pairs, or supervision or Ultralytics output to `Target`s.

    A box that has no confidence was given by hand. It is refused if it lies outside the image or
    seems to be in fractions of the image.
    """
    if hasattr(targets, "class_id"):
        targets = _from_supervision(targets, labels)
    if isinstance(targets, list) and len(targets) == 1 and is_results(targets[0]):
        [targets] = targets
    if is_results(targets):
        targets = _from_ultralytics(targets, image_size)
    items = list(targets) if isinstance(targets, Iterable) else [targets]
    converted = [_as_target(item) for item in items]
    for target in converted:
        x0, y0, x1, y1 = target.xyxy
        if target.confidence is not None:
            continue  # a model may place a box anywhere, and such a box can still be explained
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
    return converted


def is_results(value: Any) -> bool:
    """Return whether a value is an Ultralytics `Results`, without importing Ultralytics."""
    return hasattr(value, "orig_shape") and hasattr(value, "names")


def results_parts(results: Any) -> tuple[Any, Any, Any]:
    """Return the boxes, confidences and class ids of an Ultralytics `Results`.

    A classifier's result becomes one box around the whole image, with its top class.
    """
    results = results.cpu().numpy()
    if results.probs is not None:
        best = int(results.probs.top1)
        return [(0, 0, *results.orig_shape[::-1])], [results.probs.data[best]], [best]
    boxes = results.boxes if results.obb is None else results.obb
    return boxes.xyxy, boxes.conf, boxes.cls


def _from_ultralytics(results: Any, image_size: Size) -> list[Target]:
    if (size := tuple(results.orig_shape[::-1])) != image_size:
        raise InputError(f"These Results are of a {size} image, and this one is {image_size}.")
    return [
        Target(xyxy, results.names[int(index)], confidence=confidence)
        for xyxy, confidence, index in zip(*results_parts(results), strict=True)
        if xyxy[2] > xyxy[0] and xyxy[3] > xyxy[1]  # Ultralytics' clipping can leave an empty box
    ]


def _from_supervision(detections: Any, labels: Sequence[str]) -> list[Target]:
    """Convert supervision's `Detections` to targets.

    Class names take priority over ids, because another model may number its classes differently.
    """
    names = getattr(detections, "data", {}).get("class_name")
    if names is None:
        ids = [-1] * len(detections.xyxy) if detections.class_id is None else detections.class_id
        if not all(index in range(len(labels)) for index in ids):
            raise InputError(
                f"These Detections need a class_name, or a class_id under {len(labels)}."
            )
        names = [labels[index] for index in ids]
    scores = [None] * len(names) if detections.confidence is None else detections.confidence
    return [
        Target(xyxy, name, confidence=p)
        for xyxy, name, p in zip(detections.xyxy, names, scores, strict=True)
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
