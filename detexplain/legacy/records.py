"""Converting the per-image records of format versions 1 and 2 to the current format."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json

_CHOSEN_BY_WEIGHT = "weight"  # how version 1 chose its cases
_NOWHERE = (-2.0, -2.0, -1.0, -1.0)  # a box outside the image, which matches no label
_CONTROL_PASSES = 1  # forward passes of the unedited image


def upgraded_record(header: Json) -> tuple[Json, dict[str, DetectionTable]]:
    """Return a record's upgraded header, and detection tables rebuilt from its stored matches."""
    # Version 1 kept every study's fields in the header itself.
    payload = dict(header if header["version"] == 1 else header["payload"])
    matches = payload.pop("trials", {}) | dict(zip("AB", payload.pop("sides", ()), strict=False))
    if (objects := payload.pop("objects", None)) is not None:
        # These were measured in the model's input. They stand in until the run resumes and measures
        # the objects again.
        payload |= {"looks": objects, "best_confidences": [o["confidence"] for o in objects]}
    if "cases" in payload:
        cases = payload["cases"].items()
        payload["cases"] = {key: {"chosen": _CHOSEN_BY_WEIGHT} | case for key, case in cases}
    upgraded = {"killed_worker": "worker died" in (header["error"] or ""), "pictures": {}} | header
    upgraded |= {
        "payload": payload,
        "size": payload.get("image_size"),
        "tables_follow_labels": bool(matches),
        "passes": _least_passes(header, payload, matches),
    }
    return upgraded, {
        name: _table_from_matches(rows, header["truth"]) for name, rows in matches.items()
    }


def _table_from_matches(
    matches: Json, truth: Sequence[Sequence[Sequence[float]]]
) -> DetectionTable:
    """Rebuild a detection table from stored matches, which did not keep the detections' boxes.

    A matched detection gets its true box, and any other gets a box outside the image. The table
    matches the labels as the original did at IoU 0.5, but it can't give a meaningful AP.
    """
    boxes = [truth[index][0] if index >= 0 else _NOWHERE for index in matches["truth"]]
    columns = np.reshape(boxes, (-1, 4)), matches["confidence"], matches["classes"]
    return DetectionTable.from_rows(np.column_stack(columns))


def _least_passes(header: Json, payload: Json, matches: Json) -> int:
    """Return a lower bound on a record's forward passes, which old versions did not count."""
    if "changes" in payload or header["detections"] is None:
        return sum(stored["passes"] for maps in header["maps"].values() for stored in maps)
    cases = sum(case.get("passes", 0) for case in payload.get("cases", {}).values())
    trials = sum(not name.startswith("--nms") for name in matches)
    return (
        _CONTROL_PASSES + trials + cases + sum(m[0]["passes"] for m in header["maps"].values() if m)
    )


def with_crowds_of(
    truth: Sequence[TrueBox], other: Sequence[TrueBox], size: tuple[int, int] | None
) -> tuple[TrueBox, ...]:
    """Return `truth` plus the whole-image crowd boxes that only `other` has.

    Version 2 marked a class that the labellers did not look for as a crowd over the whole image,
    but only if that run's model detected the class. The marks of two runs together are valid for
    both models.
    """
    whole = size and (0, 0, *size)
    return (*truth, *(box for box in other if box.crowd and box.xyxy == whole and box not in truth))
