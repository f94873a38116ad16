"""Download the images, models and videos behind the docs' figures, from their publishers.

    python -m scripts.download_test_data DATA

The same command resumes. COCO's annotations are a download of 241 MB, of which little is kept.
"""

import argparse
import csv
import json
import sys
import tempfile
from pathlib import Path

from detexplain.adapters.download import save_url
from detexplain.io.files import sha256, write_text
from scripts.download_coco import PARTS, SOURCE, fetch

IMAGE_IDS = Path(__file__).parents[1] / "results" / "test-images.txt"
FILES = Path(__file__).with_name("test_files.csv")
_ANNOTATIONS = "annotations/instances_val2017.json"


def download(url: str, path: Path, checksum: str | None = None) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        save_url(url, partial := Path(scratch, path.name), path.name, 60)
        if checksum not in (None, sha256(partial)):
            sys.exit(f"{url} is no longer the file that was measured: its checksum differs.")
        partial.replace(path)


def download_annotations(source: str, coco: Path, ids: set[int]) -> None:
    if (coco / _ANNOTATIONS).exists():
        return
    with tempfile.TemporaryDirectory(dir=coco) as scratch:
        fetch(f"{source}/{PARTS[_ANNOTATIONS]}", _ANNOTATIONS, Path(scratch))
        content = json.loads(Path(scratch, _ANNOTATIONS).read_bytes())
    content["images"] = [image for image in content["images"] if image["id"] in ids]
    content["annotations"] = [
        annotation for annotation in content["annotations"] if annotation["image_id"] in ids
    ]
    write_text(coco / _ANNOTATIONS, json.dumps(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--source", default=SOURCE, help="a mirror of COCO with the same paths")
    arguments = parser.parse_args()
    ids, coco = set(map(int, IMAGE_IDS.read_text().split())), arguments.data / "coco"
    try:
        for name in (f"val2017/{number:012d}.jpg" for number in sorted(ids)):
            download(f"{arguments.source}/{name}", coco / name)
        download_annotations(arguments.source, coco, ids)
        for row in csv.DictReader(FILES.read_text().splitlines()):
            download(row["url"], arguments.data / row["file"], row["sha256"])
    except OSError as error:
        sys.exit(f"A download failed: {error}. The same command resumes.")
    print(f"For the tests, set DETEXPLAIN_TEST_DATA={arguments.data.resolve()}")


if __name__ == "__main__":
    main()
