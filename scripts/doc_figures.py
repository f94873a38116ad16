"""Draw the docs' pictures from two of the test images, both under CC BY.

python -m scripts.doc_figures DATA
"""

import argparse
import tempfile
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import detexplain as dx

IMAGES = Path(__file__).parents[1] / "docs" / "images"
_EXPLAINED, _DIAGNOSED = 214753, 261888


def draw_explanation(data: Path) -> None:
    model = dx.load_model(data / "models/yolov4-tiny")
    [explanation] = dx.explain(
        model, data / f"coco/val2017/{_EXPLAINED:012}.jpg", top=1, label="horse"
    )
    explanation.plot(IMAGES / "horse.jpg")


def draw_cause(data: Path, folder: Path) -> None:
    run = dx.diagnose(
        data / "models/yolo-fastest-1.1",
        images=data / f"coco/val2017/{_DIAGNOSED:012}.jpg",
        annotations=data / "coco/annotations/instances_val2017.json",
        out=folder / "run",
        trials="none",
        types=["class"],
        explain=1,
    )
    [case] = run.cases
    truth, said = case["truth"]["label"], case["predicted"]["label"]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    sentence = textwrap.fill(f"A {truth} is called a {said}. {case['outcome']}", 80)
    figure.suptitle(sentence, x=0.01, ha="left", fontsize=11)
    figure.supxlabel("Green is the true box, and yellow the model's.", fontsize=9)
    for axes, (name, file) in zip(figure.subplots(1, 2), case["pictures"].items(), strict=True):
        axes.imshow(Image.open(run.path / file))
        axes.set_title(name.capitalize(), loc="left", fontsize=10)
        axes.set_axis_off()
    figure.savefig(IMAGES / "cause.jpg", dpi=160)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    draw_explanation(data)
    with tempfile.TemporaryDirectory() as folder:
        draw_cause(data, Path(folder))


if __name__ == "__main__":
    main()
