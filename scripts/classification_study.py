"""The paper's classification study: a sweep of each model, beside Integrated Gradients.

A model is a class of keras.applications, or hf:timm/NAME. Integrated Gradients needs a model's
gradients, so it lives here as a yardstick and not in the package.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.adapters.engines import import_keras
from detexplain.adapters.tensors.detector import TensorModel
from detexplain.data.load import image_seed
from detexplain.io.archive import Json
from detexplain.io.files import slug, write_text
from detexplain.io.images import read_image, resize_map
from detexplain.io.tables import write_csv
from detexplain.report.sections import Section, interval_text, markdown
from detexplain.stats.bootstrap import mean_interval
from detexplain.studies.sweep.results import SweepRun
from detexplain.studies.sweep.wording import column_title

CONFIG = Path(__file__).parents[1] / "configs" / "paper-classification.toml"
MODELS = "MobileNet,ResNet50,EfficientNetB0,VGG16"
METRICS = ("deletion", "insertion", "mu_fidelity")
STEPS = 80
YARDSTICK = "Integrated Gradients"
Gradient = Callable[[np.ndarray, int], np.ndarray]  # of a class's probability, for a batch


def keras_gradient(network: Any) -> Gradient:
    import tensorflow as tf

    def gradient(batch: np.ndarray, index: int) -> np.ndarray:
        inputs = tf.Variable(batch)
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(network(inputs)[:, index])
        return np.asarray(tape.gradient(total, inputs))

    return gradient


def torch_gradient(network: Any) -> Gradient:
    import torch

    def gradient(batch: np.ndarray, index: int) -> np.ndarray:
        inputs = torch.tensor(batch, requires_grad=True)
        return torch.autograd.grad(network(inputs).softmax(1)[:, index].sum(), inputs)[0].numpy()

    return gradient


def integrated_gradients(
    model: TensorModel, gradient: Gradient, image: np.ndarray, index: int
) -> np.ndarray:
    """From black, by the midpoint rule, summed over channels, at the size of `image`."""
    frame = model.prepare(image)
    start, end = model.tensor(np.stack([0 * frame.pixels, frame.pixels]))
    path = (
        start
        + (end - start) * ((np.arange(STEPS, dtype=np.float32) + 0.5) / STEPS)[:, None, None, None]
    )
    mean = np.concatenate([gradient(batch, index) for batch in np.split(path, 10)]).mean(axis=0)
    heat = (mean * (end - start)).sum(axis=0 if len(end) == 3 else 2)
    # A model that takes a centre crop gives the rest of the frame no weight.
    spare = np.subtract(frame.pixels.shape[:2], heat.shape)
    heat = np.pad(heat, [(round(n / 2), n - round(n / 2)) for n in spare])
    return resize_map(heat, frame.image_size)


def yardstick(model: Any, gradient: Gradient, run: SweepRun) -> list[Json]:
    """Its metrics on the sweep's own images, classes and μFidelity subsets."""
    settings, rows = run.summary["settings"], []
    for record in run.folder.records():
        for target in record.payload.targets:
            image = read_image(record.path)
            heat = integrated_gradients(
                model, gradient, image, int(np.argmax(target.class_vector or ()))
            )
            seed = image_seed(settings["seed"], record.image)
            [evaluation] = dx.evaluate(
                model, image, heat, targets=target, steps=settings["steps"], seed=seed
            )
            row = {"method": YARDSTICK, "image": str(record.image), "passes": STEPS}
            rows.append(row | {name: getattr(evaluation, name) for name in METRICS})
    return rows


def table_of(name: str, rows: list[Json]) -> str:
    lines = []
    for method in dict.fromkeys(row["method"] for row in rows):
        values = np.array([[r[m] for m in METRICS] for r in rows if r["method"] == method], float)
        means = (mean_interval(column, np.arange(len(values))) for column in values.T)
        lines.append((method, *map(interval_text, means)))
    header, images = ("method", *map(column_title, METRICS)), {row["image"] for row in rows}
    return markdown([Section(name, f"Images: {len(images)}.", header, lines)])


def open_network(name: str, size: int | None, random_weights: bool) -> tuple[Any, Gradient]:
    if name.startswith("hf:"):
        import timm

        network = timm.create_model(f"hf-hub:{name[3:]}", pretrained=not random_weights).eval()
        return dx.load_model(network, size=size), torch_gradient(network)
    weights, shape = None if random_weights else "imagenet", size and (size, size, 3)
    network = getattr(import_keras().applications, name)(weights=weights, input_shape=shape)
    return dx.load_model(network), keras_gradient(network)  # its name tells its pre-processing


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="such as ImageNet's validation images")
    parser.add_argument("--config", type=Path, default=CONFIG)
    parser.add_argument("--out", type=Path, default=Path("runs/paper-classification"))
    parser.add_argument("--models", default=MODELS)
    parser.add_argument("--methods", help="in place of the config's")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--size", type=int)
    parser.add_argument("--random-weights", action="store_true", help="to try the study offline")
    arguments = parser.parse_args(words)
    for name in arguments.models.split(","):
        model, gradient = open_network(name, arguments.size, arguments.random_weights)
        chosen = {key: getattr(arguments, key) for key in ("config", "images", "methods", "limit")}
        run = dx.sweep(model, **chosen, out=arguments.out / slug(name), workers=1)
        if set(METRICS) <= set(run.summary["metrics"]):
            rows = run.boxes.select(["method", "image", "passes", *METRICS]).to_pylist()
            rows += yardstick(model, gradient, run)
            write_csv(pa.Table.from_pylist(rows), run.path / "study.csv")
            write_text(run.path / "study.md", table := table_of(name, rows))
            print(table)


if __name__ == "__main__":
    main()
