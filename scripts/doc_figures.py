"""Draw the docs' pictures, from photos under CC BY.

    python -m scripts.doc_figures DATA [--survey]

With --survey it lists the confirmed causes in all such photos, to choose from.
"""

import argparse
import json
import tempfile
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import detexplain as dx

IMAGES = Path(__file__).parents[1] / "docs" / "images"
_CC_BY = 4
_EXPLAINED, _DIAGNOSED = 214753, (0, "")


def draw_cause(run: Path, case: dict, path: Path) -> None:
    figure = Figure(figsize=(7, 4.3), layout="constrained")
    figure.suptitle(textwrap.fill(case["outcome"], 75), x=0.01, ha="left", fontsize=11)
    for axes, (name, file) in zip(figure.subplots(1, 2), case["pictures"].items(), strict=True):
        axes.imshow(Image.open(run / file))
        axes.set_title(name.capitalize(), loc="left", fontsize=10)
        axes.set_axis_off()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--survey", action="store_true")
    arguments = parser.parse_args()
    images, models = arguments.data / "coco/val2017", arguments.data / "models"
    content = json.loads((arguments.data / "coco/annotations/instances_val2017.json").read_bytes())
    free = {one["id"] for one in content["images"] if one["license"] == _CC_BY}
    content["images"] = [one for one in content["images"] if one["id"] in free]
    with tempfile.TemporaryDirectory() as folder:
        (annotations := Path(folder, "free.json")).write_text(json.dumps(content))
        run = dx.diagnose(
            models / "yolo-fastest-1.1",
            images=images,
            annotations=annotations,
            out="/tmp/w/free",
            trials="none",
            types=["class", "missed"],
            explain=24,
            workers=1,
        )
        for case in run.cases:
            print(case["image"], case["key"], case["outcome"], case["pictures"])


if __name__ == "__main__":
    main()
