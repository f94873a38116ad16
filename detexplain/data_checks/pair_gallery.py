"""The gallery that shows every pair of near-duplicates between validation and training."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError, Notice
from detexplain.core.frame import size_of
from detexplain.data_checks.leakage import PAIRS
from detexplain.data_checks.study import stored_facts
from detexplain.findings.finding import Finding
from detexplain.io.files import sha256
from detexplain.io.images import read_image
from detexplain.report.gallery import Card, Figure, Gallery, GalleryEntry, box_name
from detexplain.report.photos import Photo
from detexplain.runs.run import Run


def pair_gallery(run: Run[Any, Any], findings: Sequence[Finding]) -> Gallery:
    """Return an entry for each pair that a finding on leakage counts."""
    facts = stored_facts(run.manifest)
    if not (facts and facts.leakage and any(finding.boxes == PAIRS for finding in findings)):
        return Gallery.empty()
    leakage = facts.leakage
    tags = tuple(PAIRS.items())
    entries = [
        GalleryEntry(("pair", number), None, tags, 2, name=box_name(leak.file, "pair", leak.twin))
        for number, leak in enumerate(leakage.leaks)
    ]

    def open_pair(source: tuple[str, int]) -> tuple[Photo, Callable[[None], Card]]:
        leak, files = leakage.leaks[source[1]], leakage.files[source[1]]
        titles = f"Validation: {leak.file}", f"Training: {leak.twin}"
        figures, gone = [], []
        for title, path, checksum in zip(titles, files.paths, files.checksums, strict=True):
            if (pixels := _unchanged_pixels(Path(run.located(path)), checksum)) is None:
                gone.append(f"{path} is gone, or has changed since the run.")
            else:
                figures.append(Figure(title=title, view="The pair", pixels=pixels))
        first = figures[0].pixels if figures else None
        photo = Photo((8, 8), {}) if first is None else Photo(size_of(first), {}, first)
        title = f"{Path(leak.file).name} and {Path(leak.twin).name}"
        card = Card(title=title, file=leak.file, boxes=(), warnings=gone, figures=figures)
        return photo, lambda _: card

    return Gallery(entries, open_pair)


def _unchanged_pixels(path: Path, checksum: str) -> np.ndarray | None:
    """Return a photo's pixels, or None unless the file is the one that the run compared."""
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):  # the run has shown them
            return read_image(path, "auto") if sha256(path) == checksum else None
    except (OSError, InputError):
        return None
