"""Model cards: TOML files that say where a model's files are and how to read them."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from detexplain.core.validation import read_toml, validate


class Download(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    file: str
    url: str
    bytes: int
    sha256: str


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1]
    description: str = ""
    layout: Literal["darknet", "detr-resnet"]
    size: int
    names: Literal["coco"] | None = None
    weights: Download
    cfg: Download


def known_cards() -> dict[str, Card]:
    package = Path(__file__).parents[1]
    # A wheel holds the cards inside the package, and a checkout beside it.
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    paths = sorted(folder.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: validate(Card, read_toml(path, "card"), path) for path in paths}
