"""Provides what all figures share: colours, fonts, and a figure class that saves safely."""

import io
import warnings
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

from detexplain.core.errors import check_choice, notify
from detexplain.io.files import PathLike, atomic_write

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#D55E00", "#0072B2", "#F0E442")


def fonts_for(text: str) -> tuple[list[str], str | None]:
    """Return font families that together cover `text`, and a note if some letters have none."""
    families: list[str] = []
    missing = {ord(letter) for letter in text if letter.isprintable()}
    usual = font_manager.findfont(font_manager.FontProperties())
    for path in (usual, *sorted(font.fname for font in font_manager.fontManager.ttflist)):
        font = font_manager.get_font(path)
        covered = {code for code in missing if font.get_char_index(code)}
        if (covered or not families) and "Last Resort" not in font.family_name:
            families.append(font.family_name)
            missing -= covered
        if not missing:
            return families, None
    note = (
        f"No installed font has the letters of {text!a}. "
        "Install one that does, such as Noto Sans CJK."
    )
    notify(note)
    return families, note


class SavableFigure(Figure):
    """A figure that needs no pyplot window, and shows in a notebook."""

    def write(self, path: PathLike) -> None:
        """Save atomically, in the format that the suffix names."""
        suffix = Path(path).suffix.lower().lstrip(".") or "png"
        check_choice("figure format", suffix, ("png", "pdf", "svg", "jpg", "jpeg"))
        with atomic_write(path) as file:
            self._render(file, suffix, dpi=160)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self._render(buffer, "png", dpi=90)
        return buffer.getvalue()

    def _render(self, file: Any, kind: str, dpi: int) -> None:
        with warnings.catch_warnings():
            # `fonts_for` has already warned once, and matplotlib would warn for each letter.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.savefig(file, format=kind, dpi=dpi)
