"""Adds the explanations that were asked for on a live page to a report, each with its own box."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detexplain.explanation.explanation import Explanation, load_explanation
from detexplain.io.archive import Json
from detexplain.report.explanations import (
    MOST_FIGURES,
    SavedResult,
    explanation_card,
    explanations_page,
    open_saved,
    saved_results,
)
from detexplain.report.gallery import EVIDENCE, Card, Figure, Gallery, GalleryEntry
from detexplain.report.page import Page
from detexplain.report.photos import Photo

ON_REQUEST = "explained"  # the subfolder for explanations that were made on the live page
UPLOADS = "uploads"  # the subfolder for photos that were uploaded to the live page
REQUESTED = "show", "explained on request"


def with_requested(page: Page, *, with_uploads: bool = False) -> Page:
    """Return a page with the explanations from its live page.

    One that was asked for on a box's card joins that card, and any other gets a card of its own. An
    uploaded photo is not the run's data, so report.html leaves it out.
    """
    gallery = page.gallery
    names = {entry.name for entry in gallery.entries}
    by_card: dict[str, list[SavedResult]] = defaultdict(list)
    apart = []
    for result in saved_results(page.folder / ON_REQUEST):
        if result.origin.get("card") in names:
            by_card[result.origin["card"]].append(result)
        elif with_uploads or not str(result.origin.get("image_id")).startswith(f"{UPLOADS}/"):
            apart.append(result.entry(REQUESTED))

    def open_image(source: Any) -> tuple[Photo, Callable[[Any], Card]]:
        photo, card_of = gallery.open(source)

        def card(key: Any) -> Card:
            if not isinstance(key, _Explained):
                return card_of(key)
            own = card_of(key.key)
            added = [figure for result in key.results for figure in _figures(result)]
            return replace(own, figures=[*own.figures, *added])

        return photo, card

    entries = [
        _with_results(entry, by_card[entry.name]) if entry.name in by_card else entry
        for entry in gallery.entries
    ]
    joined = replace(gallery, entries=entries, open=open_image)
    return replace(page, gallery=joined.plus(Gallery(apart, open_saved)))


def write_explanations_report(folder: Path) -> Path:
    """Write report.html for a folder of saved explanations, and return its path."""
    return with_requested(explanations_page(folder)).write()


@dataclass(frozen=True)
class _Explained:
    """The key of a gallery entry, together with the explanations that join its card."""

    key: Any
    results: Sequence[SavedResult]


def _with_results(entry: GalleryEntry, results: Sequence[SavedResult]) -> GalleryEntry:
    """Return an entry whose card also shows these explanations."""
    has_evidence = any(name == EVIDENCE for name, _ in entry.tags)
    return replace(
        entry,
        key=_Explained(entry.key, results),
        tags=(*entry.tags, REQUESTED, *([] if has_evidence else [(EVIDENCE, "map")])),
        figures=entry.figures + MOST_FIGURES * len(results),
    )


def view_name(explanation: Explanation, origin: Json) -> str:
    """Return the name of the view that shows an explanation on its box's card."""
    target = explanation.target
    question = f"Why {target.label}" + (f" and not {target.versus}" if target.versus else "")
    details = [origin["side"]] if origin.get("side") else []
    details += [] if origin.get("frame") is None else [f"frame {origin['frame']:,}"]
    details += [f"seed {explanation.seed}"] if explanation.seed else []
    named = ", ".join(details)
    return f"{question}? ({named})" if named else f"{question}?"


def _figures(result: SavedResult) -> list[Figure]:
    """Return an explanation's figures as one view, whose map has the words and the command."""
    explanation = load_explanation(result.path)
    card = explanation_card(explanation, result.origin)
    view = view_name(explanation, result.origin)
    # A track's card may show another frame, so each figure brings its own photo.
    photo = explanation.preview if result.origin.get("frame") is not None else None
    figures = [
        replace(
            figure,
            view=view,
            boxes=figure.boxes or card.boxes,
            backdrop=photo if figure.backdrop is None else figure.backdrop,
        )
        for figure in card.figures
    ]
    lines = [*card.lines, *card.warnings]
    return [replace(figures[0], title=view, lines=lines, command=card.command), *figures[1:]]
