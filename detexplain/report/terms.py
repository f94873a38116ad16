"""The glossary of terms that a report defines where they appear, and a report's key figures."""

import re
from collections.abc import Iterable

from detexplain.evaluation.overview import Overview
from detexplain.report.sections import KeyFigure, Section

TERMS = {
    "AP50": "mean precision, over all thresholds",
    "AP": "like AP50, but it asks for tighter boxes",
    "recall": "the share of objects that it finds",
    "precision": "the share of its boxes that are right",
    "accuracy": "the share of images that it names rightly",
    "F1": "one score for recall and precision together",
    "IoU": "the overlap of two boxes, from 0 to 1",
    "NMS": "the step that drops the weaker of two overlapping boxes",
    "slice": "the objects that share a trait, such as being dark",
    "suppressed": "a stronger box took its place",
    "never proposed": "it has no box there at any confidence",
    "borderline": "a slight shift of the image is enough to change it",
    "box-prior": "a control, drawn from the box alone with no pass",
    "passes": "runs of the model on one image each",
    "TIDE": "a standard way to sort a detector's errors",
}


def terms_in(section: Section) -> dict[str, str]:
    """Return the glossary terms that a section uses, with their definitions."""
    texts = [section.text if section.page_text is None else section.page_text, *section.header]
    texts += [*(row[0] for row in section.rows), *section.lines]
    text = " ".join(texts)
    return {term: meaning for term, meaning in TERMS.items() if re.search(rf"\b{term}\b", text)}


def key_figures(overview: Overview, is_classifier: bool) -> list[KeyFigure]:
    """Return one model's figures for the top of its page."""
    figures = {"accuracy": overview.recall}
    if not is_classifier:
        figures = {"AP50": overview.ap50, "AP": overview.ap}
        figures |= {"recall": overview.recall, "precision": overview.precision}
    return [
        KeyFigure(
            name,
            f"{100 * figure.mean:.1f}{'' if name.startswith('AP') else '%'}",
            interval((figure.low, figure.high)),
            TERMS[name],
        )
        for name, figure in figures.items()
        if figure.mean is not None
    ]


def interval(ends: Iterable[float | None], sign: str = "") -> str:
    """Format an interval's ends in percent, as "low to high", leaving out any missing end."""
    return " to ".join(f"{100 * end:{sign}.1f}" for end in ends if end is not None)
