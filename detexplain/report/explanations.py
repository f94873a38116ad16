"""The report of a folder of saved explanations, as `detexplain explain` leaves it."""

from collections.abc import Callable
from pathlib import Path

from detexplain.core.errors import InputError, notify
from detexplain.explanation.explanation import Explanation, load_explanation
from detexplain.io.archive import Json, read_json
from detexplain.report.gallery import Card, Entry, Figure, Gallery, map_figure
from detexplain.report.page import write_page
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.viz import overlay, wording

RESULT_VERSION = 1  # of the .json file beside an explanation, which says where it came from


def write_explanations_report(folder: Path) -> Path:
    entries, rows = [], []
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            explanation, origin = load_explanation(path), _origin(path)
        except InputError as error:
            notify(f"Left out of the report: {error}")
            continue
        scene = explanation.scene()
        entries.append(
            Entry(
                path,
                path,
                (("class", explanation.target.label), ("method", explanation.method)),
                figures=3,
            )
        )
        told = " ".join([*wording.facts(scene), *explanation.warnings])
        rows.append((origin.get("image", path.name), wording.title(scene), told))
    if not rows:
        raise InputError(
            f"{folder} holds no run and no saved explanation. Give the folder of --out."
        )
    findings = Section(
        "Findings", f"Boxes explained: {len(rows):,}.", ("image", "box", "found"), rows, wide=True
    )
    return write_page(folder, "Explanations", [findings], Gallery(entries, _open, featured=True))


def _open(path: Path) -> tuple[Photo, Callable[[Path], Card]]:
    explanation = load_explanation(path)
    return Photo.of([explanation]), lambda _: _card(explanation, path)


def _card(explanation: Explanation, path: Path) -> Card:
    scene, origin, target = explanation.scene(), _origin(path), explanation.target
    figures = [map_figure("What it depends on", explanation)]
    for title, result, mask, shown in wording.tested_regions(scene):
        pixels, frame = overlay.veiled(scene, mask, shown=shown)
        figures.append(Figure(title=title, pixels=pixels, frame=frame, lines=[result]))
    return Card(
        title=wording.title(scene),
        file=origin.get("image", path.name),
        boxes=[
            (
                "predicted",
                "the given box" if target.confidence is None else "predicted",
                target.xyxy,
            )
        ],
        lines=[*wording.facts(scene), scene.small_print],
        warnings=explanation.warnings,
        figures=figures,
        command=origin.get("command"),
    )


def _origin(explanation: Path) -> Json:
    path = explanation.with_suffix(".json")
    return read_json(path, "result", RESULT_VERSION) if path.is_file() else {}
