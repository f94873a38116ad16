"""The parts of a report that every kind of run has: notes, a data summary and failed images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from detexplain.data.account import counted
from detexplain.report.sections import DATA, Section
from detexplain.runs.summary import RunFacts

_EXAMPLES = 3
_ENOUGH_DETECTIONS = 10
# A lowest confidence in this range suggests a built-in threshold. Below the range, a threshold
# hardly matters. Above it, the model is merely confident.
_FLOOR_RANGE = (0.02, 0.9)


def condensed(notes: Iterable[str]) -> list[str]:
    """Return per-image notes, keeping a few of each kind and counting the rest.

    Notes that end with the same sentence are of one kind.
    """
    kinds: dict[str, list[str]] = defaultdict(list)
    for note in dict.fromkeys(notes):
        kinds[note.rpartition(". ")[2]].append(note)
    shown = []
    for alike in kinds.values():
        shown += alike[:_EXAMPLES]
        if more := len(alike[_EXAMPLES:]):
            shown.append(f"The same goes for {counted(more, 'other image')}.")
    return shown


def confidence_floor(weakest: Sequence[float], class_term: str) -> float | None:
    """Return the model's lowest confidence if it suggests a built-in threshold, or else None."""
    if class_term == "probability" or len(weakest) < _ENOUGH_DETECTIONS:
        return None
    return round(min(weakest), 3) if _FLOOR_RANGE[0] < min(weakest) < _FLOOR_RANGE[1] else None


def floor_note(floor: float) -> str:
    """Return the warning that the model seems to drop boxes under this confidence."""
    return (
        f"The model gave no box under a confidence of {floor:.2f}, so it seems to have a threshold "
        'of its own. AP is then too low, and misses under it read as "never proposed". For true '
        "figures, export or call it with a threshold of 0.005."
    )


def headline_notes(facts: RunFacts, where: str = "") -> list[str]:
    """Return the notes for a run's first lines, with a pointer in place of the data's notes."""
    on_data = set(facts.dataset.cautions()) if facts.dataset else set()
    notes = [note for note in facts.notes if note not in on_data]
    if on_data:
        notes.append(f'See {counted(len(on_data), "note")} under "Data"{where}.')
    return notes


def closing_sections(facts: RunFacts) -> list[Section]:
    """Return the summary of the dataset, and the table of images that failed."""
    sections = []
    if facts.dataset:
        first, *rest = facts.dataset.overview()
        lines = [*rest, *facts.dataset.cautions()]
        sections.append(Section("Data", first.removeprefix("Data: "), lines=lines, tab=DATA))
    if rows := [(str(failure.image), failure.file, failure.error) for failure in facts.failed]:
        text = "The same command tries them again."
        sections.append(Section("Failed images", text, ("id", "file", "cause"), rows, tab=DATA))
    return sections
