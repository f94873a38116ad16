"""The page: findings and tables as HTML, and the boxes as data that its script lays out."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from detexplain.io.archive import Json
from detexplain.io.files import digest, encodable, write_text
from detexplain.report.embedding import embedded_cards, index_data
from detexplain.report.gallery import Gallery
from detexplain.report.sections import DATA, FINDINGS, Cell, Heading, Section
from detexplain.report.terms import terms_in
from detexplain.report.ticks import read_ticks

MAX_ROWS = 150  # of one table; the summary has them all
# Each comes after those that it imports.
_MODULES = ["dom", "source", "address", "picture", "stage", "ticks", "viewer", "filters", "gallery"]
_MODULES += ["strips", "tabs"]
_LIVE_MODULES = ["live/jobs", "live/paint", "live/bench", "live/images"]


@dataclass(frozen=True)
class Page:
    folder: Path
    heading: Heading
    sections: Sequence[Section]
    gallery: Gallery

    def write(self) -> Path:
        rows = (row for s in self.sections for row in (*s.rows[:MAX_ROWS], s.lines))
        links = [f.boxes for section in self.sections for f in section.findings if f.boxes]
        links += [
            cell.boxes for row in rows for cell in row if isinstance(cell, Cell) and cell.boxes
        ]
        write_text(
            path := self.folder / "report.html", self.html(embedded_cards(self.gallery, links))
        )
        return path

    def html(self, data: Json) -> str:
        """`data` holds the cards, or under "live" what a page needs to ask a server for them."""
        is_live = "live" in data
        script = _script(is_live)
        # A browser keeps ticks under this name, which a page keeps when it is written again.
        data |= {
            "name": digest(ascii(self.folder.resolve()))[:16],
            "ticks": read_ticks(self.folder),
        }
        text = json.dumps(data | index_data(self.gallery), allow_nan=False, separators=(",", ":"))
        tabs = [FINDINGS, *["Boxes"] * bool(self.gallery.entries), *["Images"] * is_live]
        tabs += sorted((section.tab for section in self.sections), key=lambda tab: tab == DATA)
        return (
            _templates()
            .get_template("page.html")
            .render(
                heading=self.heading,
                sections=self.sections,
                tabs=list(dict.fromkeys(tabs)),
                has_boxes=bool(self.gallery.entries),
                live=data.get("live"),
                embedded=partial(_embedded, self.folder),
                style="".join(map(_asset, ("page.css", "viewer.css"))),
                script=script,
                script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
                data=text.replace("<", "\\u003c"),  # so that no label can end the element
            )
        )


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
        "#" + urlencode({"tab": "Boxes"} | {k: encodable(v) for k, v in boxes.items()})
    )
    environment.filters["breakable"] = _breakable
    environment.globals |= {"max_rows": MAX_ROWS, "terms_in": terms_in}
    return environment


def _breakable(text: str) -> Markup:
    """A long path then wraps at its slashes, and a flag stays whole."""
    parts = re.split(r"(?<=\w/)(?=\w)", text) if re.search(r"/\S{12,}", text) else [text]
    escaped = str(Markup("<wbr>").join(parts))
    return Markup(re.sub(r"(?<= )--[a-z][a-z-]*", r'<span class="flag">\g<0></span>', escaped))


def _asset(name: str) -> str:
    return (files("detexplain.report") / "assets" / name).read_text("utf-8")


def _script(is_live: bool) -> str:
    """The modules as one script, since a page that is opened from a file can import nothing."""
    names = [*_MODULES, *_LIVE_MODULES * is_live, "main"]
    code = "\n".join(_asset(f"js/{name}.js") for name in names)
    return re.sub(r"^import [^;]*;\n|^export ", "", code, flags=re.MULTILINE)


def _embedded(folder: Path, file: str) -> str | None:
    """A picture of the run as an address. A run's own JSON names no file outside its evidence."""
    path = folder / "evidence" / Path(file).name
    if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"


def notebook_html(title: str, sections: Sequence[Section]) -> str:
    return _templates().get_template("notebook.html").render(title=title, sections=sections)
