"""The size of a large diagnosis's page, and the time to write and open it.

    python -m scripts.benchmarks.report RUN 3000      (needs playwright and Chromium)

RUN is a diagnosis, whose records are repeated under new ids to reach each number of images.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

import detexplain as dx
from detexplain.runs.record import write_record


def main() -> None:
    source = dx.load_run(sys.argv[1])
    records = [source.folder.read(image, pictures=True) for image in source.images]
    for count in map(int, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(source.path / "run.json", folder)
            run = dx.load_run(folder)
            for number, record in zip(range(count), cycle(records)):
                surveyed = record.payload.model_copy(update={"cases": {}})
                write_record(
                    run.folder.record_path(number), replace(record, image=number, payload=surveyed)
                )
            start = time.perf_counter()
            run.write()
            writing, page = time.perf_counter() - start, Path(folder, "report.html")
            with sync_playwright() as playwright:
                tab = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page()
                start = time.perf_counter()
                tab.goto(page.as_uri())
                tab.wait_for_selector(".strip .tile")
                opening = time.perf_counter() - start
            print(
                f"{count:,} images, {run.boxes.num_rows:,} errors: "
                f"{page.stat().st_size / 1e6:.1f} MB, "
                f"written in {writing:.0f} s, opens in {opening:.1f} s"
            )


if __name__ == "__main__":
    main()
