"""Renders the report: findings and tables as HTML, and boxes as data for the page's script."""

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
from detexplain.io.files import encodable, write_text
from detexplain.report.embedding import embedded_cards, index_data
from detexplain.report.gallery import Gallery
from detexplain.report.sections import DATA, FINDINGS, Cell, Heading, Section
from detexplain.report.terms import terms_in
from detexplain.report.ticks import read_ticks, tick_key

MAX_ROWS = 150  # the most rows of one table on the page; the summary has them all
# Each JavaScript module comes after the modules that it imports.
_MODULES = ["dom", "source", "address", "picture", "stage", "ticks", "track", "viewer", "filters"]
_MODULES += ["gallery", "strips", "tabs"]
_LIVE_MODULES = ["live/jobs", "live/paint", "live/bench", "live/actions", "live/images"]


@dataclass(frozen=True)
class Page:
    """The content of a report, which can be written to a file or served live."""

    folder: Path
    heading: Heading
    sections: Sequence[Section]
    gallery: Gallery

    def write(self) -> Path:
        """Write a self-contained report.html in the folder, and return its path."""
        rows = (row for s in self.sections for row in (*s.rows[:MAX_ROWS], s.lines))
        links = [f.boxes for section in self.sections for f in section.findings if f.boxes]
        links += [section.boxes for section in self.sections if section.boxes]
        links += [
            cell.boxes for row in rows for cell in row if isinstance(cell, Cell) and cell.boxes
        ]
        path = self.folder / "report.html"
        write_text(path, self.html(embedded_cards(self.gallery, links)))
        return path

    def html(self, data: Json) -> str:
        """Render the page as HTML.

        `data` holds the embedded cards or, under "live", what the page needs to fetch cards from a
        server.
        """
        is_live = "live" in data
        script = _script(is_live)
        rows = {tick_key(row): row for row in self.gallery.rows}
        data |= {"ticks": read_ticks(self.folder), "rows": rows}
        text = json.dumps(data | index_data(self.gallery), allow_nan=False, separators=(",", ":"))
        tabs = [FINDINGS]
        if self.gallery.entries or is_live:
            tabs.append("Boxes")
        if is_live:
            tabs.append("Images")
        tabs += sorted((section.tab for section in self.sections), key=lambda tab: tab == DATA)
        return (
            _templates()
            .get_template("page.html")
            .render(
                heading=self.heading,
                sections=self.sections,
                tabs=list(dict.fromkeys(tabs)),
                distrusted=any(f.severity == "stop" for f in self.sections[0].findings),
                live=data.get("live"),
                embedded=partial(_embedded, self.folder),
                style="".join(map(_asset, ("page.css", "viewer.css"))),
                script=script,
                script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
                data=text.replace("<", "\\u003c"),  # so that no label can close the script element
            )
        )


@cache
def _templates() -> Environment:
    """Return the Jinja environment, with the filters that the templates use."""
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
    """Mark up text so that a long path wraps at its slashes and a flag stays on one line."""
    parts = re.split(r"(?<=\w/)(?=\w)", text) if re.search(r"/\S{12,}", text) else [text]
    escaped = str(Markup("<wbr>").join(parts))
    return Markup(re.sub(r"(?<= )--[a-z][a-z-]*", r'<span class="flag">\g<0></span>', escaped))


def _asset(name: str) -> str:
    return (files("detexplain.report") / "assets" / name).read_text("utf-8")


def _script(is_live: bool) -> str:
    """Join the JavaScript modules into one script, since a page on file:// can import nothing."""
    names = [*_MODULES, *_LIVE_MODULES * is_live, "main"]
    code = "\n".join(_asset(f"js/{name}.js") for name in names)
    return re.sub(r"^import [^;]*;\n|^export ", "", code, flags=re.MULTILINE)


def _embedded(folder: Path, file: str) -> str | None:
    """Return an evidence picture as a data URL, or None if the run has no such file.

    Only the evidence folder is read, so a run's JSON can't pull another file into the page.
    """
    path = folder / "evidence" / Path(file).name
    if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"


def notebook_html(title: str, sections: Sequence[Section]) -> str:
    """Render sections as the HTML that a notebook shows for a run."""
    return _templates().get_template("notebook.html").render(title=title, sections=sections)
