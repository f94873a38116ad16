"""Shows saved explanations on a page, whether `explain` or a run's live page wrote them."""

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
ON_REQUEST = "explained"  # the run's subfolder for explanations made on its live page
UPLOADS = "uploads"  # the run's subfolder for photos uploaded to its live page
_LEADING = 12  # how many boxes get a card among the findings


@dataclass(frozen=True, kw_only=True)
class _BoxFinding(Finding):
    """The finding of one explanation. A page shows its title in place of a severity."""

    title: str


def result_name(explanation: Explanation, image: str, index: int = 1) -> str:
    """Return the file name, without a suffix, for an explanation.

    The name ends in a hash of the content, so that another image, model or setting overwrites
    nothing.
    """
    content = explanation.preview.tobytes() + explanation.heat.tobytes()
    tag = hashlib.sha256(content + repr((explanation.target, explanation.method)).encode())
    return (
        f"{slug(Path(image).stem)}-{index}-{slug(explanation.target.label)}-{tag.hexdigest()[:6]}"
    )


def write_result(path: Path, result: Json) -> None:
    """Write the .json file that goes beside a saved explanation."""
    stamp = {"format": "detexplain result", "version": RESULT_VERSION}
    write_text(path, json.dumps(stamp | result, indent=1))


def _saved(folder: Path) -> Iterator[tuple[Path, Explanation, Json]]:
    """Yield each saved explanation with its path and origin, skipping unreadable files."""
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            yield path, load_explanation(path), _origin(path)
        except InputError as error:
            notify(f"Left out of the report: {error}")


def _entry(path: Path, explanation: Explanation, *tags: tuple[str, str]) -> GalleryEntry:
    """Return a saved explanation's gallery entry, with tags for its class and evidence added."""
    tags += ("class", explanation.target.label), (EVIDENCE, "cue" if explanation.cues else "map")
    confidence = explanation.status.detected_confidence or explanation.target.confidence
    return GalleryEntry(path, path, tags, 5, confidence)


def requested_gallery(run: Path, *, with_dropped_photos: bool) -> Gallery:
    """Return the boxes that were explained on a live page.

    A photo that was uploaded to that page is not the run's data, so report.html leaves it out.
    """
    entries = [
        _entry(path, explanation, ("show", "explained on request"))
        for path, explanation, origin in _saved(run / ON_REQUEST)
        if with_dropped_photos or not str(origin.get("image_id")).startswith(f"{UPLOADS}/")
    ]
    return Gallery(entries, open_saved)


def write_explanations_report(folder: Path) -> Path:
    """Write report.html for a folder of saved explanations, and return its path."""
    entries = []
    findings = []
    models = set()
    for path, explanation, origin in _saved(folder):
        scene = explanation.scene()
        image = Path(origin.get("image", path.name)).name
        action = "Run detexplain audit, to see whether its whole class does." if scene.cues else ""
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
                action=action,
                boxes={"result": path.stem},
            )
        )
    if not entries:
        raise InputError(
            f"{folder} holds no run and no saved explanation. Give the folder of --out."
        )
    findings.sort(key=lambda finding: finding.severity != "warn")
    more = ""
    if len(entries) > _LEADING:
        more = f"The first {_LEADING} follow, and Boxes has the rest."
    heading = Heading(
        "Explanations", {"Model": ", ".join(sorted(models)), "Data": counted(len(entries), "box")}
    )
    section = Section("Findings", more, findings=findings[:_LEADING])
    return Page(folder, heading, [section], Gallery(entries, open_saved)).write()


def open_saved(path: Path) -> tuple[Photo, Callable[[Path], Card]]:
    """Load a saved explanation, and return its photo and a function that builds its card."""
    explanation = load_explanation(path)

    def card_of(_key: Path) -> Card:
        return explanation_card(explanation, {"image": path.name} | _origin(path))

    return Photo.of([explanation]), card_of


def explanation_card(explanation: Explanation, origin: Json) -> Card:
    """Build an explanation's card: its map, and a figure for each region that was tested."""
    scene = explanation.scene()
    target = explanation.target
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
    """Read the .json file beside an explanation, or return an empty dict if there is none."""
    path = explanation.with_suffix(".json")
    return read_json(path, "result", RESULT_VERSION) if path.is_file() else {}
