"""Write the docs' tables from the per-box results in results/.

    python -m scripts.tables [--baselines BOXES.csv]

A table lies between `<!-- table: NAME -->` and `<!-- end -->`. With `--baselines`, a table of the
other methods' per-box results is first summed up again in results/search/baselines.json.
"""

import argparse
from pathlib import Path

from detexplain.io.files import write_text
from scripts.tables.maps import sum_up_baselines
from scripts.tables.pages import with_tables
from scripts.tables.stored import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=Path)
    if path := parser.parse_args().baselines:
        sum_up_baselines(path)
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        if (text := with_tables(old := page.read_text("utf-8"))) != old:
            write_text(page, text)
            print(f"Wrote {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
