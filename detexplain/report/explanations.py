"""Shows saved explanations on a page, whether `explain` or a run's live page wrote them."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from detexplain.core.errors import InputError, notify
from detexplain.data.account import counted
from detexplain.explanation.explanation import Explanation, load_explanation
from detexplain.findings.finding import Finding
from detexplain.io.archive import Json, read_json
from detexplain.io.files import digest, slug, write_text
from detexplain.report.figures import map_figure, veiled_figure
from detexplain.report.gallery import (
    EVIDENCE,
    Card,
    Drawn,
    Gallery,
    GalleryEntry,
    LiveTarget,
    Tag,
    box_name,
)
from detexplain.report.page import Page
from detexplain.report.photos import Photo
from detexplain.report.sections import Heading, Section
from detexplain.viz import wording

RESULT_VERSION = 1  # of the .json file beside an explanation, which says where it came from
MOST_FIGURES = 5  # on one explanation's card
_LEADING = 12  # how many boxes get a card among the findings


@dataclass(frozen=True, kw_only=True)
class _BoxFinding(Finding):
    """The finding of one explanation. A page shows its title in place of a severity."""

    title: str


class ResultOrigin(BaseModel):
    """What `view` needs to open the model and the image of an `explain` command again."""

    model: str | None
    options: Json  # the model's loading options
    threshold: float | None
    frame: int | None
    folder: str  # the command's working directory, relative to the folder of results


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


@dataclass(frozen=True)
class SavedResult:
    """An explanation's file, with the little that a gallery needs in order to list it."""

    path: Path
    origin: Json  # the content of the .json file beside it
    tags: tuple[Tag, ...]
    confidence: float | None

    def entry(self, *tags: Tag) -> GalleryEntry:
        """Return its gallery entry, with these tags added."""
        name = box_name(self.path.stem, "explanation")
        tags += self.tags
        return GalleryEntry(self.path, self.path, tags, MOST_FIGURES, self.confidence, name=name)


def saved_results(folder: Path) -> Iterator[SavedResult]:
    """Yield each saved explanation of a folder, and skip unreadable files with a notice."""
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            yield SavedResult(path, _origin(path), *_listing(path, path.stat().st_mtime_ns))
        except InputError as error:
            notify(f"Left out of the report: {error}")


@lru_cache(4096)
def _listing(path: Path, _modified: int) -> tuple[tuple[Tag, ...], float | None]:
    """Return an explanation's tags and confidence. A live page lists its results after each job."""
    explanation = load_explanation(path)
    tags = ("class", explanation.target.label), (EVIDENCE, "cue" if explanation.cues else "map")
    return tags, explanation.status.detected_confidence or explanation.target.confidence


def photo_key(origin: Json) -> str | None:
    """Return the key under which a live page knows a result's photo, if it can open that."""
    if "image_id" in origin:
        return str(origin["image_id"])
    made = origin.get("origin")
    return made and digest(ascii((made["folder"], origin["image"], made["frame"])))[:12]


def explanations_page(folder: Path) -> Page:
    """Return the report of a folder of saved explanations."""
    entries = []
    findings = []
    models = set()
    for result in saved_results(folder):
        path = result.path
        explanation = load_explanation(path)
        scene = explanation.scene()
        image = Path(result.origin.get("image", path.name)).name
        action = "Run detexplain audit, to see whether its whole class does." if scene.cues else ""
        entries.append(result.entry(("result", path.stem), ("method", explanation.method)))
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
    return Page(folder, heading, [section], Gallery(entries, open_saved))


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
        line = f"{result[0].upper()}{result[1:]}."
        figures.append(veiled_figure(title, scene, mask, shown=shown, lines=[line]))
    image = photo_key(origin)
    model = f" ({origin['side']})" if origin.get("side") else ""
    return Card(
        title=wording.title(scene) + model,
        file=origin["image"],
        boxes=boxes,
        lines=[*wording.facts(scene), scene.small_print],
        warnings=explanation.warnings,
        figures=figures,
        command=origin.get("command"),
        subject=LiveTarget(image, target, is_explained=True) if image else None,
    )


def _origin(explanation: Path) -> Json:
    """Read the .json file beside an explanation, or return an empty dict if there is none."""
    path = explanation.with_suffix(".json")
    return read_json(path, "result", RESULT_VERSION) if path.is_file() else {}
