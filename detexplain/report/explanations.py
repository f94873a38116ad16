"""Saved explanations on a page: a folder that `explain` wrote, or those asked of a run."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from detexplain.core.errors import InputError, notify
from detexplain.data.account import counted
from detexplain.explanation.explanation import Explanation, load_explanation
from detexplain.findings.finding import Finding
from detexplain.io.archive import Json, read_json
from detexplain.io.files import slug, write_text
from detexplain.report.gallery import (
    EVIDENCE,
    Card,
    Drawn,
    Figure,
    Gallery,
    GalleryEntry,
    LiveTarget,
    map_figure,
)
from detexplain.report.page import Page
from detexplain.report.photos import Photo
from detexplain.report.sections import Heading, Section
from detexplain.viz import overlay, wording

RESULT_VERSION = 1  # of the .json file beside an explanation, which says where it came from
ON_REQUEST = "explained"  # the folder of a run that holds them
UPLOADS = "uploads"  # the folder of a run that holds photos which were dropped on its live page
_LEADING = 12  # boxes that get a card among the findings


@dataclass(frozen=True, kw_only=True)
class _BoxFinding(Finding):
    """What one explanation says. A page shows its title in place of a severity."""

    title: str


def result_name(explanation: Explanation, image: str, index: int = 1) -> str:
    """By content too, so that another image, model or setting overwrites nothing."""
    content = explanation.preview.tobytes() + explanation.heat.tobytes()
    tag = hashlib.sha256(content + repr((explanation.target, explanation.method)).encode())
    return (
        f"{slug(Path(image).stem)}-{index}-{slug(explanation.target.label)}-{tag.hexdigest()[:6]}"
    )


def write_result(path: Path, result: Json) -> None:
    stamp = {"format": "detexplain result", "version": RESULT_VERSION}
    write_text(path, json.dumps(stamp | result, indent=1))


def _saved(folder: Path) -> Iterator[tuple[Path, Explanation, Json]]:
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            yield path, load_explanation(path), _origin(path)
        except InputError as error:
            notify(f"Left out of the report: {error}")


def _entry(path: Path, explanation: Explanation, *tags: tuple[str, str]) -> GalleryEntry:
    tags += ("class", explanation.target.label), (EVIDENCE, "cue" if explanation.cues else "map")
    confidence = explanation.status.detected_confidence or explanation.target.confidence
    return GalleryEntry(path, path, tags, 5, confidence)


def requested_gallery(run: Path, *, with_dropped_photos: bool) -> Gallery:
    """Return the boxes that were explained on a live page.

    A photo that was dropped on that page is not the run's data, so report.html goes without it.
    """
    entries = [
        _entry(path, explanation, ("show", "explained on request"))
        for path, explanation, origin in _saved(run / ON_REQUEST)
        if with_dropped_photos or not str(origin.get("image_id")).startswith(f"{UPLOADS}/")
    ]
    return Gallery(entries, open_saved)


def write_explanations_report(folder: Path) -> Path:
    entries, findings, models = [], [], set()
    for path, explanation, origin in _saved(folder):
        scene, image = explanation.scene(), Path(origin.get("image", path.name)).name
        entries.append(
            _entry(path, explanation, ("result", path.stem), ("method", explanation.method))
        )
        models.add(explanation.model)
        findings.append(
            _BoxFinding(
                kind="explanation",
                severity="warn" if scene.cues or scene.miss else "note",
                title=f"{wording.title(scene)} in {image}",
                text=" ".join([*wording.facts(scene), *explanation.warnings]),
                action="Run detexplain audit, to see whether its whole class does."
                * bool(scene.cues),
                boxes={"result": path.stem},
            )
        )
    if not entries:
        raise InputError(
            f"{folder} holds no run and no saved explanation. Give the folder of --out."
        )
    findings.sort(key=lambda finding: finding.severity != "warn")
    more = f"The first {_LEADING} follow, and Boxes has the rest." * (len(entries) > _LEADING)
    heading = Heading(
        "Explanations", {"Model": ", ".join(sorted(models)), "Data": counted(len(entries), "box")}
    )
    section = Section("Findings", more, findings=findings[:_LEADING])
    return Page(folder, heading, [section], Gallery(entries, open_saved)).write()


def open_saved(path: Path) -> tuple[Photo, Callable[[Path], Card]]:
    explanation = load_explanation(path)
    return Photo.of([explanation]), lambda _: explanation_card(
        explanation, {"image": path.name} | _origin(path)
    )


def explanation_card(explanation: Explanation, origin: Json) -> Card:
    scene, target = explanation.scene(), explanation.target
    boxes: list[Drawn] = [("predicted", target.label, target.xyxy)]
    figures = [map_figure("What it depends on", explanation, boxes=boxes)]
    for title, result, mask, shown in wording.tested_regions(scene):
        pixels, frame = overlay.veiled(scene, mask, shown=shown)
        line = f"{result[0].upper()}{result[1:]}."
        figures.append(Figure(title=title, pixels=pixels, frame=frame, lines=[line]))
    return Card(
        title=wording.title(scene),
        file=origin["image"],
        boxes=boxes,
        lines=[*wording.facts(scene), scene.small_print],
        warnings=explanation.warnings,
        figures=figures,
        command=origin.get("command"),
        subject=LiveTarget(origin["image_id"], target) if "image_id" in origin else None,
    )


def _origin(explanation: Path) -> Json:
    path = explanation.with_suffix(".json")
    return read_json(path, "result", RESULT_VERSION) if path.is_file() else {}
