"""Download COCO val2017 (1 GB) and its annotations, where the files in configs/ expect them."""

import argparse
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from detexplain.adapters.download import save_url

# The dataset's own host has no certificate for its name, so this is its bucket, over HTTPS.
SOURCE = "https://s3.amazonaws.com/images.cocodataset.org"
PARTS = {
    "annotations/instances_val2017.json": "annotations/annotations_trainval2017.zip",
    "val2017": "zips/val2017.zip",
}


def fetch(url: str, part: str, out: Path) -> None:
    """Unpack `part` of the archive beside `out`, and move it in only once it is whole."""
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        archive = Path(scratch, "download.zip")
        save_url(url, archive, part, 60)
        with zipfile.ZipFile(archive) as zipped:  # checks each member's CRC as it unpacks
            zipped.extractall(
                scratch, [name for name in zipped.namelist() if name.startswith(part)]
            )
        (out / part).parent.mkdir(exist_ok=True)
        shutil.move(Path(scratch, part), out / part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "datasets" / "coco")
    parser.add_argument("--source", default=SOURCE, help="a mirror with the same paths")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part, archive in PARTS.items():
        if not (arguments.out / part).exists():
            url = f"{arguments.source}/{archive}"
            try:
                fetch(url, part, arguments.out)
            except (OSError, zipfile.BadZipFile) as error:
                sys.exit(f"Can't get {url} ({type(error).__name__}). Unzip it in {arguments.out}.")
    annotations, images = (arguments.out / part for part in PARTS)
    print(f"Use it with: --images {images} --annotations {annotations}")


if __name__ == "__main__":
    main()
