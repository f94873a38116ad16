"""The page: findings as HTML, and the gallery as data that its script lays out."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.report.images import encode, map_layer, region_layer
from detexplain.report.sections import Section

MAX_CARDS = 500
# Shared out evenly, these keep a full page under 40 MB once base64 has added its third.
_PHOTO_BYTES = 14_000_000
_LAYER_BYTES = 11_000_000


class Gallery:
    """`cards` and `layers` are how many are expected, which sets the bytes that each may take."""

    def __init__(self, cards: int, layers: int) -> None:
        self.cards: list[Json] = []
        self.photos: list[str] = []
        self._numbers: dict[bytes, int] = {}
        self._photo_bytes = _PHOTO_BYTES // max(min(cards, MAX_CARDS), 1)
        self._layer_bytes = _LAYER_BYTES // max(min(cards, MAX_CARDS) * layers, 1)

    @property
    def full(self) -> bool:
        return len(self.cards) >= MAX_CARDS

    def map(self, title: str, explanation: Explanation, signed: bool = False) -> Json:
        image, signed = map_layer(explanation, signed, self._layer_bytes)
        return {"title": title, "image": image, "scale": "signed" if signed else "plain"}

    def region(self, title: str, mask: np.ndarray, shown: bool = False) -> Json:
        return {
            "title": title,
            "image": region_layer(mask, shown, self._layer_bytes),
            "scale": None,
        }

    def add(self, explanation: Explanation, **card: object) -> None:
        """A card on the explanation's photo. Its other keys are those that gallery.js reads."""
        key = hashlib.sha256(explanation.preview.tobytes()).digest()
        if key not in self._numbers:
            self._numbers[key] = len(self.photos)
            self.photos.append(encode(explanation.preview, 640, self._photo_bytes))
        self.cards.append(card | {"photo": self._numbers[key], "size": explanation.image_size})


def write_page(
    folder: Path,
    title: str,
    sections: Sequence[Section],
    gallery: Gallery,
    *,
    total: int,
    plots: Sequence[Json] = (),
    matrix: Json | None = None,
) -> Path:
    """`total` is how many cards there would be without the limit."""
    assets = files("detexplain.report") / "assets"
    template, style, script = (
        (assets / name).read_text("utf-8") for name in ("page.html", "page.css", "gallery.js")
    )
    data = json.dumps({"photos": gallery.photos, "cards": gallery.cards}, allow_nan=False)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    html = environment.from_string(template).render(
        title=title,
        sections=sections,
        plots=plots,
        matrix=matrix,
        shown=len(gallery.cards),
        total=total,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),  # so that no label can end the element
    )
    write_text(folder / "report.html", html)
    return folder / "report.html"
