"""Time explanations on a GPU against the same machine's CPU, and check that their scores agree.

python -m scripts.benchmarks.gpu DATA results/gpu.csv
"""

import argparse
import csv
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import detexplain as dx
from detexplain.io.archive import Json
from scripts.benchmarks.inputs import Inputs
from scripts.benchmarks.timing import seconds, timed

# Each model's name in the table, its place in the test data, and its engine on a GPU.
MODELS = (
    ("YOLOv8n", "ultralytics/yolov8n.pt", "pytorch"),
    ("YOLO-Fastest", "yolo-fastest-1.1", "keras"),
    ("YOLOv4, random weights", "yolov4", "keras"),
)


def measure(inputs: Inputs, on_gpu: Any, on_cpu: Any, method: str) -> Json:
    """Explain the best box with both copies of a model, after a first call that warms each up."""
    options = {"targets": on_cpu.detect(inputs.image, threshold=0, top=1), "method": method}
    first_call = seconds(dx.explain, on_gpu, inputs.image, **options)
    [gpu_map], gpu_seconds = timed(dx.explain, on_gpu, inputs.image, **options)
    dx.explain(on_cpu, inputs.image, **options)
    [cpu_map], cpu_seconds = timed(dx.explain, on_cpu, inputs.image, **options)
    row = {
        "method": method,
        "first_call": round(first_call, 2),
        "gpu": round(gpu_seconds, 2),
        "cpu": round(cpu_seconds, 2),
        "score_difference": "",
    }
    if method == "hsic":  # other methods choose their masks from earlier scores
        row["score_difference"] = f"{np.abs(gpu_map.scores - cpu_map.scores).max():.1g}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the test data's folder: see docs/reproduce.md")
    parser.add_argument("out", type=Path, help="a CSV file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dx.Notice)
    image = arguments.data / "coco" / "val2017" / "000000005001.jpg"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(arguments.data, image, Path(folder))
        for title, name, engine in MODELS:
            on_gpu = inputs.model(name, engine=engine)
            if not on_gpu.on_gpu:
                parser.error(f"{engine} sees no GPU. docs/engines.md says what to install.")
            on_cpu = inputs.model(name, device="cpu")
            for method in ("hsic", "hsic-parts", "hsic-search"):
                row = {"model": title, "engine": engine} | measure(inputs, on_gpu, on_cpu, method)
                print(row, flush=True)
                rows.append(row)
    with arguments.out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
