"""What all figures share: colours, and a figure that saves safely and shows in a notebook."""

import io
import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from detexplain.core.errors import check_choice
from detexplain.io.files import PathLike, atomic_write

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#E69F00", "#56B4E9", "#CC79A7", "#009E73", "#D55E00", "#0072B2", "#F0E442")


class Picture(Figure):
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
            # A label in a script that the font lacks would warn once for each letter.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")
