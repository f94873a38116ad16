"""The report of a folder of saved explanations, as `detexplain explain` leaves it."""

from pathlib import Path

from detexplain.core.errors import InputError, notify
from detexplain.explanation.explanation import load_explanation
from detexplain.io.archive import Json, read_json
from detexplain.report.page import MAX_CARDS, Gallery, write_page
from detexplain.report.sections import Section
from detexplain.viz.wording import facts

RESULT_VERSION = 1  # of the .json file beside an explanation, which says where it came from


def write_explanations_report(folder: Path) -> Path:
    paths = sorted(folder.glob("[!.]*.npz"), key=lambda path: -path.stat().st_mtime)
    gallery, rows = Gallery(len(paths), 3), []
    for path in sorted(paths[:MAX_CARDS]):
        try:
            one, origin = load_explanation(path), _origin(path.with_suffix(".json"))
        except InputError as error:
            notify(f"Left out of the report: {error}")
            continue
        target, source = one.target, origin.get("image", path.name)
        layers = [gallery.map(one.method, one)]
        if one.regions.kept is not None:
            layers.append(gallery.region("enough to keep it", one.regions.kept, shown=True))
        if one.regions.removed is not None:
            layers.append(gallery.region("enough to end it", one.regions.removed))
        confidence = "" if target.confidence is None else f" {target.confidence:.2f}"
        title = target.label + confidence + (f", and not {target.versus}" if target.versus else "")
        gallery.add(
            one,
            title=title,
            source=source,
            labels=[target.label],
            confidence=target.confidence,
            predicted=target.xyxy,
            layers=layers,
            lines=[
                f"Score {one.score:.2f}; {one.model}, {one.method}, {one.passes:,} passes.",
                *facts(one.scene()),
            ],
            warnings=one.warnings,
            command=origin.get("command"),
        )
        rows.append(
            (
                source,
                title,
                f"{one.score:.2f}",
                " ".join([*facts(one.scene()), *one.warnings]) or "-",
            )
        )
    if not rows:
        raise InputError(
            f"{folder} holds no run and no saved explanation. Give the folder of --out."
        )
    text = f"Boxes explained: {len(rows)}."
    if len(rows) > 10:
        text += " The first 10 are listed here."
    findings = Section("Findings", text, ("image", "box", "score", "found"), rows[:10])
    return write_page(
        folder, "Explanations", [findings], gallery, total=len(rows) + len(paths[MAX_CARDS:])
    )


def _origin(path: Path) -> Json:
    return read_json(path, "result", RESULT_VERSION) if path.is_file() else {}
