"""A default diagnosis's passes and first finding, and its estimate against the time that it takes.

python -m scripts.check_cost DATA MODEL [OPTION ...]
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    data, model, *options = sys.argv[1:]
    coco = Path(data) / "coco"
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "detexplain", "diagnose", "--model", model, "--out", out]
        command += ["--images", str(coco / "val2017")]
        command += ["--annotations", str(coco / "annotations" / "instances_val2017.json")]
        start = time.perf_counter()
        done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - start
        summary = json.loads((Path(out) / "summary.json").read_text("utf-8"))
    print(done.stdout, *re.findall("Planned.*", done.stderr), sep="\n")
    print(f"Taken: {summary['passes']:,} passes and {seconds:.0f} s.")


if __name__ == "__main__":
    main()
