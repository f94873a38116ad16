"""Records of versions 1 and 2, in today's form."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json

_CHOSEN_BY_WEIGHT = "weight"  # how version 1 chose its cases
_NOWHERE = (-2.0, -2.0, -1.0, -1.0)
_CONTROL_PASSES = 1  # of the image as it is


def upgraded_record(header: Json) -> tuple[Json, dict[str, DetectionTable]]:
    """Its header, and the tables of detections that its payload held as matches."""
    # Version 1 kept every study's fields in the header itself.
    payload = dict(header if header["version"] == 1 else header["payload"])
    matches = payload.pop("trials", {}) | dict(zip("AB", payload.pop("sides", ()), strict=False))
    if (objects := payload.pop("objects", None)) is not None:
        # Measured in the model's input. They serve until the run resumes and measures them again.
        payload |= {"looks": objects, "best_confidences": [o["confidence"] for o in objects]}
    if "cases" in payload:
        cases = payload["cases"].items()
        payload["cases"] = {key: {"chosen": _CHOSEN_BY_WEIGHT} | case for key, case in cases}
    upgraded = {"killed_worker": "worker died" in (header["error"] or ""), "pictures": {}} | header
    upgraded |= {
        "payload": payload,
        "size": payload.get("image_size"),
        "tables_follow_labels": bool(matches),
        "passes": _passes(header, payload, matches),
    }
    return upgraded, {name: _table(rows, header["truth"]) for name, rows in matches.items()}


def _table(matches: Json, truth: Sequence[Sequence[Sequence[float]]]) -> DetectionTable:
    """Their boxes were not kept. These match as those did at IoU 0.5, but tell nothing of AP."""
    boxes = [truth[index][0] if index >= 0 else _NOWHERE for index in matches["truth"]]
    columns = np.reshape(boxes, (-1, 4)), matches["confidence"], matches["classes"]
    return DetectionTable.from_rows(np.column_stack(columns))


def _passes(header: Json, payload: Json, matches: Json) -> int:
    """They were not counted, so this is the least that the record's content took."""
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
    """Version 2 marked a class that nobody looked for as a crowd over the whole image, but only if
    its own model detected that class. Two runs' marks together serve both models."""
    whole = size and (0, 0, *size)
    return (*truth, *(box for box in other if box.crowd and box.xyxy == whole and box not in truth))
