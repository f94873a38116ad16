"""Does a map depend on the model? Makes a Darknet model's maps again with random weights.

Ranks are compared inside the box, where a map drawn from the box alone would agree fully.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import detexplain as dx
from detexplain.core.boxes import coverage
from detexplain.stats.correlation import spearman
from scripts.benchmarks.random_weights import write_random_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="trained, with their cfg beside them")
    parser.add_argument("images", type=Path, nargs="+")
    arguments = parser.parse_args()
    trained, cfg = dx.load_model(arguments.weights), arguments.weights.with_suffix(".cfg")
    with tempfile.TemporaryDirectory() as folder:
        weights = write_random_weights(cfg, Path(folder, "random.weights"))
        random = dx.load_model(weights, cfg=cfg, names=trained.labels)
    for method in ("hsic-parts", "hsic-search", "hsic-focus"):
        correlations = []
        for image in arguments.images:
            for ours in dx.explain(trained, image, top=1, method=method):
                [other] = dx.explain(random, image, targets=ours.target, method=method)
                inside = coverage(np.array(ours.target.xyxy), ours.image_size) == 1
                correlations.append(spearman(ours.saliency[inside], other.saliency[inside]))
        defined = np.isfinite(correlations).sum()
        print(
            f"{method}: mean Spearman {np.nanmean(correlations):.2f}, "
            f"on {defined} of {len(correlations)} boxes"
        )


if __name__ == "__main__":
    main()
