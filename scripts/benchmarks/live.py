"""The time from the end of a stroke on the live page to its result on the screen.

python -m scripts.benchmarks.live RUN      (needs playwright and Chromium)
"""

import shutil
import sys
import timeit
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

import detexplain as dx
from detexplain.live.server import serve

# Until the frame that shows the new picture.
_CLOCK = """() => {
  window.waited = new Promise((done) => easel.addEventListener("pointerup", () => {
    const start = performance.now();
    easel.querySelector("img").addEventListener("load", () =>
      requestAnimationFrame(() => done(performance.now() - start)), { once: true });
  }, { once: true }));
}"""


def stroke(page: Page, number: int) -> float:
    place = page.locator("#easel img").bounding_box()
    assert place is not None
    page.evaluate(_CLOCK)
    page.mouse.move(place["x"] + 20 + 15 * number, place["y"] + 20)
    page.mouse.down()
    page.mouse.move(place["x"] + 20 + 15 * number, place["y"] + 120, steps=5)
    page.mouse.up()
    return float(page.evaluate("waited"))


def main() -> None:
    run = dx.load_run(sys.argv[1])
    model = run.open_model().for_passes(10_000)
    batch = model.prepare(run.open_image(next(run.folder.records()))).pixels[None]
    one_pass = 1000 * median(timeit.repeat(lambda: model.propose(batch), number=1, repeat=9))
    with serve(Path(sys.argv[1])) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{address}#tab=Images")
        page.locator("#image-tiles button").first.click()
        page.locator("#easel img").wait_for()
        page.get_by_role("button", name="Paint").click()
        page.wait_for_load_state("networkidle")
        waits = [stroke(page, number) for number in range(20)]
    print(
        f"One pass: {one_pass:.0f} ms. A stroke: {median(waits):.0f} ms, at most {max(waits):.0f}."
    )


if __name__ == "__main__":
    main()
