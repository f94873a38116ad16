"""Time the paper's HSIC against the bare forward passes of a Darknet model. Use a quiet machine."""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import detexplain as dx
from detexplain.adapters.darknet.layers import lower
from detexplain.adapters.darknet.parse import parse_network
from detexplain.adapters.darknet.to_onnx import OnnxOperations
from detexplain.adapters.darknet.weights import read_weights
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.onnx_session import Session


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bare_passes(weights: Path) -> Callable[[int], object]:
    """The layers alone, on a ready tensor, with whichever use of the cores is faster."""
    cfg = weights.with_suffix(".cfg")
    network, graph = parse_network(cfg), Graph()
    tensor = np.random.default_rng(0).random((1, 3, *network.size[::-1]), np.float32)
    images = graph.input("images", tensor.shape)
    model = graph.serialize(
        lower(network, read_weights(weights, network, cfg), OnnxOperations(graph), images)
    )

    def runner(session: Session) -> Callable[[int], object]:
        def run(count: int) -> None:
            with ThreadPoolExecutor(session.lanes) as pool:
                sum(pool.map(lambda _: len(session.run(images=tensor)), range(count)))

        run(4)
        return run

    choices = runner(Session(model)), runner(Session(model, max_lanes=1))
    return min(choices, key=lambda run: seconds(lambda: run(40)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("image", type=Path, help="with at least 10 objects")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    model, bare = dx.load_model(arguments.weights), bare_passes(arguments.weights)
    found = model.detect(arguments.image, threshold=0.05, top=10)
    if len(found) < 10:
        sys.exit(f"Only {len(found)} boxes were found. Give a busier image.")
    jobs = {
        "bare passes": lambda: bare(764),
        "one box": lambda: dx.explain(model, arguments.image, targets=found[:1], method="hsic"),
        "ten boxes": lambda: dx.explain(model, arguments.image, targets=found, method="hsic"),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for repeat in range(arguments.repeats):
        for name in list(jobs)[:: -1 if repeat % 2 else 1]:  # back and forth, so that drift cancels
            times[name].append(seconds(jobs[name]))
    for name, values in times.items():
        print(f"{name}: {', '.join(f'{value:.1f}' for value in values)} s")
    alone, one, ten = map(np.mean, times.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"one box / bare: {one / alone:.3f}\nten boxes / one: {ten / one:.3f}")
    print(f"peak memory: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
