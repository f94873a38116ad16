"""Measure what must not grow: memory with masks and images, and the time to plan.

The model runs at 64 px, so that its own memory and time hide as little as possible. Linux only.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from scripts.benchmarks.timing import run_process


def measured(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of one Python process."""
    return run_process([sys.executable, *arguments])[1:]


def masks(model: Path, image: Path) -> None:
    for method in ("hsic", "drise", "kernelshap", "sobol"):
        call = (
            "import sys, detexplain as dx; _, model, image, method, budget = sys.argv;"
            "dx.explain(dx.load_model(model, size=64), image, threshold=0, top=1, method=method,"
            "budget=int(budget))[0].saliency"
        )
        few, many = (measured("-c", call, model, image, method, n)[1] for n in (5000, 50_000))
        print(f"{method}: {few:.0f} MB at 5,000 masks, {many:.0f} MB at 50,000 ({many / few:.2f}x)")


def sweep(model: Path, *arguments: object) -> tuple[float, float]:
    return measured(
        "-m", "detexplain", "sweep", "--model", model, "--size=64", "--workers=1", *arguments
    )


def images(model: Path, photos: Path, scratch: Path) -> None:
    (folder := scratch / "photos").mkdir()
    for copy in range(3):
        for path in photos.glob("*.jpg"):
            (folder / f"{copy}-{path.name}").symlink_to(path.resolve())
    flags = [
        "--images",
        folder,
        "--methods=hsic,random",
        "--budget=10",
        "--metrics=pointing",
        "--threshold=0.005",
    ]
    few, many = (
        sweep(model, *flags, f"--limit={n}", "--out", scratch / str(n))[1] for n in (130, 450)
    )
    print(f"sweep: {few:.0f} MB for 130 images, {many:.0f} MB for 450 ({many / few:.2f}x)")


def planning(model: Path, image: Path, scratch: Path) -> None:
    rng, folder = np.random.default_rng(0), scratch / "images"
    folder.mkdir()
    for number in range(5000):
        (folder / f"{number}.jpg").symlink_to(image.resolve())
    content = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(5000)
        ],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [
            {"image_id": n % 5000, "category_id": 1, "bbox": row[:4], "segmentation": [row]}
            for n, row in enumerate(rng.uniform(1, 200, (37_000, 60)).round(2).tolist())
        ],
    }
    path = scratch / "full.json"
    path.write_text(json.dumps(content))
    spent = sweep(
        model, "--images", folder, "--annotations", path, "--out", scratch / "plan", "--dry-run"
    )[0]
    print(f"planning 5,000 images ({path.stat().st_size / 1e6:.0f} MB): {spent:.1f} s")


def label_files(model: Path, image: Path, scratch: Path) -> None:
    spent = {}
    for count in (5000, 50_000):
        root = scratch / f"yolo-{count}"
        for folder in ("images", "labels"):
            (root / folder).mkdir(parents=True)
        (root / "classes.txt").write_text("person")
        for number in range(count):
            (root / "images" / f"a{number}.jpg").symlink_to(image.resolve())
            rows = (f"0 0.{row} 0.5 0.1 0.1" for row in range(1, 8))
            (root / "labels" / f"a{number}.txt").write_text("\n".join(rows))
        spent[count] = sweep(model, "--annotations", root, "--out", root / "plan", "--dry-run")[0]
    few, many = spent.values()
    print(
        f"planning label files: {few:.1f} s for 5,000, {many:.1f} s for 50,000 ({many / few:.1f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, help="a folder of 150 or more .jpg files")
    arguments = parser.parse_args()
    image = min(arguments.images.glob("*.jpg"))
    masks(arguments.model, image)
    with tempfile.TemporaryDirectory() as folder:
        images(arguments.model, arguments.images, Path(folder))
        planning(arguments.model, image, Path(folder))
        label_files(arguments.model, image, Path(folder))


if __name__ == "__main__":
    main()
