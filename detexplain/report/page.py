"""The page: findings as HTML, and the gallery as data that its script lays out."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from detexplain.io.files import encodable, write_text
from detexplain.report.gallery import Gallery, gallery_data
from detexplain.report.sections import Cell, Section

MAX_ROWS = 150  # of one table; the summary has them all


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("detexplain.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["address"] = lambda boxes: (
        "#" + urlencode({k: encodable(v) for k, v in boxes.items()})
    )
    environment.globals["max_rows"] = MAX_ROWS
    return environment


def write_page(
    folder: Path, title: str, sections: Sequence[Section], gallery: Gallery | None = None
) -> Path:
    style, script = (
        (files("detexplain.report") / "assets" / name).read_text("utf-8")
        for name in ("page.css", "gallery.js")
    )
    cells = (
        cell
        for section in sections
        for row in (*section.rows[:MAX_ROWS], section.lines)
        for cell in row
    )
    links = [cell.boxes for cell in cells if isinstance(cell, Cell) and cell.boxes]
    data = json.dumps(
        gallery and gallery_data(gallery, links), allow_nan=False, separators=(",", ":")
    )
    html = (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            sections=sections,
            gallery=gallery,
            embedded=partial(_embedded, folder),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=data.replace("<", "\\u003c"),  # so that no label can end the element
        )
    )
    write_text(folder / "report.html", html)
    return folder / "report.html"


def _embedded(folder: Path, file: str) -> str | None:
    """A picture of the run as an address. A run's own JSON names no file outside its evidence."""
    path = folder / "evidence" / Path(file).name
    if not path.is_file():
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"


def notebook_html(title: str, sections: Sequence[Section]) -> str:
    return _templates().get_template("notebook.html").render(title=title, sections=sections)
