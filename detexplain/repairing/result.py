"""The result of a repair, in words, as JSON and as a page of examples."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Picture
from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.repairing.changes import DatasetChange, PhotoEditor
from detexplain.repairing.writing import edited_pixels
from detexplain.report.gallery import Gallery
from detexplain.report.page import Page
from detexplain.report.sections import Heading, Section
from detexplain.runs.repaired import RECORD, RECORD_VERSION
from detexplain.viz.outlines import PREDICTED, REGION, TRUE

_EXAMPLES = 6


@dataclass(frozen=True, kw_only=True)
class Repair:
    """What a repair changed, or would change in a dry run."""

    path: Path
    is_written: bool
    data: Path | None  # what to give --annotations for the new dataset; None if there is none
    changes: Sequence[DatasetChange]
    not_repaired: Sequence[str]
    notes: Sequence[str]
    splits: dict[str, int]
    augmentation: dict[str, float]  # the arguments that the command adds
    command: str | None
    training: str  # how to train, in words

    @property
    def summary(self) -> Json:
        """Return what `--json` prints."""
        return {
            "out": str(self.path),
            "written": self.is_written,
            "data": self.data and str(self.data),
            "command": self.command,
        } | self._record()

    def _record(self) -> Json:
        """Return the keys of the summary that don't depend on where the dataset lies."""
        return {
            "changes": [{"kind": c.kind, "text": c.text, "count": c.count} for c in self.changes],
            "not_repaired": list(self.not_repaired),
            "notes": list(self.notes),
            "splits": self.splits,
            "augmentation": self.augmentation,
        }

    def sections(self) -> list[Section]:
        """Return the lists of what was changed, of what was not, and of further notes."""
        title = "Changed" if self.is_written else "What it would change. This dry run wrote nothing"
        sections = [
            Section(title, "", lines=[change.text for change in self.changes]),
            Section("Not repaired", "", lines=self.not_repaired),
            Section("Notes", "", lines=self.notes),
        ]
        return [section for section in sections if not section.is_empty]

    def __str__(self) -> str:
        parts = ["\n- ".join([section.title, *section.lines]) for section in self.sections()]
        return "\n\n".join([*parts, "\n".join(filter(None, [self.training, self.command]))]).strip()

    def write_record(self, folder: Path, trained_on: Sequence[str]) -> None:
        """Write repair.json. `trained_on` identifies the images that training has gained."""
        stamp = {"format": "detexplain repair", "version": RECORD_VERSION}
        content = stamp | self._record() | {"new_in_training": sorted(trained_on)}
        write_text(folder / RECORD, json.dumps(content, indent=1))

    def write_page(
        self, folder: Path, editors: Sequence[PhotoEditor], seed: int, command: str | None
    ) -> None:
        """Write report.html, with examples of each change. `command` runs from that folder."""
        evidence = Evidence(folder, "repair")
        sections = [
            Section(
                change.kind.capitalize(),
                change.text,
                pictures=list(_pictures(change, editors, seed, evidence)),
            )
            for change in self.changes
        ]
        sections += self.sections()[1:]
        if command:
            sections.append(
                Section("To train", "Run this in the dataset's folder.", command=command)
            )
        sizes = ", ".join(f"{count:,} in {split}" for split, count in self.splits.items())
        heading = Heading("Repaired dataset", {"Images": sizes})
        Page(folder, heading, sections, Gallery.empty()).write()
        shutil.rmtree(folder / "evidence", ignore_errors=True)  # the page holds the pictures


def _pictures(
    change: DatasetChange, editors: Sequence[PhotoEditor], seed: int, evidence: Evidence
) -> Iterator[Picture]:
    """Yield a change's first examples. An edit or a correction is shown before and after."""
    for photo in change.examples[:_EXAMPLES]:
        name, pixels = photo.sample.name, photo.pixels()
        classes = ", ".join(sorted({box.label for box in photo.truth})) or "no object"
        if change.editor:
            yield evidence.save(pixels, f"Before: {classes}", name)
            yield evidence.save(edited_pixels(photo, editors, seed), "After", name)
        elif change.kind == "labels":
            old, new = (
                [c.old for c in photo.corrections if c.old],
                [c.new for c in photo.corrections],
            )
            for when, boxes, colour in (("Before", old, REGION), ("After", new, TRUE)):
                caption = f"{when}: {', '.join(box.label for box in boxes) or 'no label'}"
                yield evidence.save(pixels, caption, name, [(box.xyxy, colour) for box in boxes])
        elif change.kind == "split":
            yield evidence.save(pixels, f"From {photo.old_split} to {photo.split}", name)
        else:
            yield evidence.save(pixels, classes, name, [(b.xyxy, PREDICTED) for b in photo.truth])
