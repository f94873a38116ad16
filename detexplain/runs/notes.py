"""What any run says beside its findings: its data, its failures and its notes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from detexplain.data.account import counted
from detexplain.report.sections import DATA, Section
from detexplain.runs.summary import RunFacts

_EXAMPLES = 3
_ENOUGH_DETECTIONS = 10
_FLOORS = (0.02, 0.9)  # under these a model has none to speak of, and over them it is merely sure


def condensed(notes: Iterable[str]) -> list[str]:
    """Notes on single images, with few of each kind. A note's last sentence tells its kind."""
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
    """The least confidence that the model gave, if that suggests a threshold inside it."""
    if class_term == "probability" or len(weakest) < _ENOUGH_DETECTIONS:
        return None
    return round(min(weakest), 3) if _FLOORS[0] < min(weakest) < _FLOORS[1] else None


def floor_note(floor: float) -> str:
    return (
        f"The model gave no box under a confidence of {floor:.2f}, so it seems to have a threshold "
        'of its own. AP is then too low, and misses under it read as "never proposed". For true '
        "figures, export or call it with a threshold of 0.005."
    )


def headline_notes(facts: RunFacts, where: str = "") -> list[str]:
    """Return the notes for a run's first lines. Those on the data are only pointed to."""
    on_data = set(facts.dataset.cautions()) if facts.dataset else set()
    notes = [note for note in facts.notes if note not in on_data]
    if on_data:
        notes.append(f'See {counted(len(on_data), "note")} under "Data"{where}.')
    return notes


def closing_sections(facts: RunFacts) -> list[Section]:
    """Return the account of the data, and the table of images that failed."""
    sections = []
    if facts.dataset:
        first, *rest = facts.dataset.overview()
        lines = [*rest, *facts.dataset.cautions()]
        sections.append(Section("Data", first.removeprefix("Data: "), lines=lines, tab=DATA))
    if rows := [(str(failure.image), failure.file, failure.error) for failure in facts.failed]:
        text = "The same command tries them again."
        sections.append(Section("Failed images", text, ("id", "file", "cause"), rows, tab=DATA))
    return sections
