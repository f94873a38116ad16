"""Model cards: TOML files that say where a model's files are and how to read them."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from detexplain.io.validation import read_toml, validate


class Download(BaseModel):
    """A file that a card names by its URL, with the size and checksum that it must have."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    file: str = Field(pattern=r"^\w[\w.-]*$")  # a plain name, since it is saved in the cache
    url: str = Field(pattern=r"^https?://")
    bytes: int
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


class ModelCard(BaseModel):
    """The contents of a model card. Relative paths start from the card's own folder."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    description: str = ""
    weights: Download | str
    cfg: Download | str | None = None
    layout: str | None = None
    size: int | str | tuple[int, int] | None = None
    batch_size: int | None = None
    names: str | tuple[str, ...] | None = None  # a list, a file, or "coco"
    input: dict[str, Any] = {}
    output: dict[str, Any] = {}

    @property
    def downloads(self) -> list[Download]:
        return [entry for entry in (self.cfg, self.weights) if isinstance(entry, Download)]


def read_card(path: Path) -> ModelCard:
    return validate(ModelCard, read_toml(path, "card"), path)


def known_cards() -> dict[str, Path]:
    """Return the path of each card that ships with the package, by model name."""
    package = Path(__file__).parents[1]
    # A wheel holds the cards inside the package, and a checkout beside it.
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    return dict(sorted((path.stem, path) for path in folder.glob("*.toml")))
