"""Draw the docs' pictures from test images that are under CC BY.

python -m scripts.doc_figures DATA
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import detexplain as dx
from detexplain.io.archive import Json

IMAGES = Path(__file__).parents[1] / "docs" / "images"
_EXPLAINED, _DIAGNOSED = 214753, 261888


def draw_explanation(data: Path) -> None:
    model = dx.load_model(data / "models/yolov4-tiny")
    photo = data / f"coco/val2017/{_EXPLAINED:012}.jpg"
    from_the_side = [box for box in model.detect(photo) if box.label == "horse"][1]
    [explanation] = dx.explain(model, photo, targets=from_the_side)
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


def draw_audit(data: Path, folder: Path) -> None:
    subprocess.run([sys.executable, data / "moths/plant.py", "stamp", folder / "stamp"], check=True)
    run = dx.audit(
        folder / "stamp/model.toml", annotations=folder / "stamp/data.yaml", out=folder / "audit"
    )
    finding = run.summary["findings"][0]
    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    sentence = textwrap.fill(f"{finding['severity'].upper()}: {finding['text']}", 126)
    figure.suptitle(sentence, x=0.01, ha="left", fontsize=11)
    places = figure.subplot_mosaic("abcde;abcdf;abcdg", width_ratios=(2, 2, 2, 2, 1.3))
    for (name, axes), picture in zip(places.items(), finding["pictures"], strict=False):
        axes.imshow(Image.open(run.path / picture["file"]))
        if name not in "fg":
            axes.set_title(picture["caption"].replace(": ", ":\n"), loc="left", fontsize=10)
        axes.set_axis_off()
    figure.savefig(IMAGES / "audit.jpg", dpi=130)


def draw_field(data: Path, folder: Path) -> None:
    """Photograph the first screen of a field run. It needs playwright and Chromium."""
    from playwright.sync_api import sync_playwright

    with contextlib.chdir(data):  # so that the page names no path of this machine
        options: Json = {"images": "video/cars.mp4", "expect": "car", "trials": "none"}
        run = dx.field("models/yolox-nano", **options, out=folder / "field")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 640})
        page.goto((run.path / "report.html").as_uri())
        page.locator(".strip img").first.wait_for()
        page.screenshot(path=IMAGES / "field.jpg", quality=75)


def draw_pages(data: Path, folder: Path) -> None:
    """After `draw_audit`, in the same folder. It needs playwright and Chromium."""
    from playwright.sync_api import sync_playwright

    from detexplain.live.server import serve

    with contextlib.chdir(data):  # so that the page names no path of this machine
        run = dx.diagnose(
            "moths/models/published.onnx", annotations="moths/data.yaml", out=folder / "moths"
        )
    pictures = dx.load_run(folder / "audit").summary["findings"][0]["pictures"]
    moth = next(p["image"] for p in pictures if p["caption"].startswith("Its own class"))
    with serve(folder / "audit") as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto((run.path / "report.html").as_uri())
        page.locator(".strip img").first.wait_for()
        page.screenshot(path=IMAGES / "report.jpg", quality=70)
        page.goto(f"{address}#tab=Images")
        page.locator("#image-name").fill(moth)
        page.locator("#image-tiles button").click()
        page.locator("#scores td").first.wait_for()
        page.locator("#explain").click()
        page.locator("#stage img").first.wait_for(timeout=120_000)
        page.evaluate("about.querySelector('.command').remove()")  # it names a temporary folder
        page.screenshot(path=IMAGES / "viewer.jpg", quality=70)
        page.locator("#close").click()
        page.get_by_role("button", name="Paint").click()
        place = page.locator("#easel img").bounding_box()
        assert place is not None
        for share, press in ((0.66, page.mouse.down), (0.99, page.mouse.up)):
            page.mouse.move(
                place["x"] + share * place["width"], place["y"] + 0.94 * place["height"]
            )
            press()
        page.locator("#confirm").click()
        page.get_by_text("Confirmed").wait_for()
        page.screenshot(path=IMAGES / "view.jpg", quality=70)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    draw_explanation(data)
    with tempfile.TemporaryDirectory() as folder:
        draw_cause(data, Path(folder))
        draw_audit(data, Path(folder))
        draw_pages(data, Path(folder))
        draw_field(data, Path(folder))


if __name__ == "__main__":
    main()
