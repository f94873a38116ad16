"""Xplique's and xaitk-saliency's cases, each at the best settings that we found for it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

import detexplain as dx
from detexplain.io.archive import Json
from scripts.benchmarks.inputs import CELLS, PASSES, Inputs
from scripts.benchmarks.timing import seconds, timed

# Larger ones, like its defaults of 256 and all cells, are no faster and take more memory.
XPLIQUE_BATCH = 8
XPLIQUE_CELLS_AT_ONCE = 7
_DRISE_MASKS = 5000
_PROPOSALS = 100  # of highest objectness: xaitk wants the same number from every pass


def xplique_hsic(inputs: Inputs, boxes: str) -> Json:
    """It runs the network in TensorFlow, and makes new passes for each box."""
    import keras
    from xplique import Tasks
    from xplique.attributions import HsicAttributionMethod

    model = inputs.model(engine="tensorflow")  # so that no ONNX session is counted against it
    chosen, sample = inputs.boxes(model, int(boxes)), dx.load_explanation(inputs.sample)
    targets = np.array(
        [[*target.xyxy, 1, *np.array(target.class_vector)] for target in chosen], np.float32
    )
    del model.device  # nor a second copy of the network
    network = model.to_keras()
    centres, sizes = network.output[:, :, :2], network.output[:, :, 2:4]
    rows = [centres - sizes / 2, centres + sizes / 2, network.output[:, :, 4:]]
    detector = keras.Model(network.input, keras.ops.concatenate(rows, axis=-1))
    images = np.repeat(inputs.pixels(model)[None] / np.float32(255), len(targets), axis=0)

    def explain(passes: int, count: int) -> Any:
        return HsicAttributionMethod(
            detector,
            grid_size=CELLS,
            nb_design=passes,
            batch_size=XPLIQUE_BATCH,
            estimator_batch_size=XPLIQUE_CELLS_AT_ONCE,
            operator=Tasks.OBJECT_DETECTION,
        )(images[:count], targets[:count])

    explain(XPLIQUE_BATCH + PASSES % XPLIQUE_BATCH, 1)  # traces its graph for both batch sizes
    maps, spent = timed(lambda: explain(PASSES, len(targets)).numpy())
    agreement = np.corrcoef(maps[0].ravel(), sample.saliency.ravel())[0, 1]
    return {"seconds": spent, "correlation": float(agreement)}


def xplique_estimator(inputs: Inputs) -> Json:
    import tensorflow as tf
    from xplique.attributions.global_sensitivity_analysis import BinaryEstimator

    sample = dx.load_explanation(inputs.sample)
    masks = tf.constant(np.asarray(sample.masks, np.float32).reshape(-1, CELLS, CELLS, 1))
    estimator, times = BinaryEstimator(), []
    for cells in (1, XPLIQUE_CELLS_AT_ONCE, CELLS**2) * 2:
        estimator.set_batch_size(cells)
        times.append(seconds(estimator, masks, sample.scores, PASSES))
    return {"seconds": min(times)}


def xaitk_drise(inputs: Inputs) -> Json:
    """On our engine. Its parts are called directly, since its DRISEStack drops objectness."""
    from xaitk_saliency.impls.gen_detector_prop_sal.drise_scoring import DRISEScoring
    from xaitk_saliency.impls.perturb_image.rise import RISEGrid
    from xaitk_saliency.utils.masking import occlude_image_streaming

    model = inputs.model(engine="onnxruntime")
    pixels, [target] = inputs.pixels(model), inputs.boxes(model, 1)
    last_pixel = np.array([0, 0, 1, 1], np.float32)  # which its boxes include
    wanted = np.concatenate([target.xyxy - last_pixel, [1], np.array(target.class_vector)])

    def propose(image: np.ndarray) -> np.ndarray:
        [proposals] = model.propose(image[None])
        best = np.argsort(-proposals.objectness)[:_PROPOSALS]
        rows = np.ones((_PROPOSALS, len(wanted)), np.float32)
        rows[:, 4] = 0
        rows[: len(best)] = np.column_stack(
            [proposals.xyxy - last_pixel, proposals.objectness, proposals.probabilities]
        )[best]
        return rows

    def explain() -> np.ndarray:
        masks = RISEGrid(_DRISE_MASKS, 16, 0.5, seed=0, threads=model.threads)(pixels)
        images, rows = occlude_image_streaming(pixels, masks), list[np.ndarray]()
        with ThreadPoolExecutor(model.threads) as pool:
            while batch := list(pool.map(propose, islice(images, 100))):
                rows += batch
        return DRISEScoring()(wanted[None].astype(np.float32), np.array(rows), masks)[0]

    saliency, spent = timed(explain)
    return {"seconds": spent} | inputs.quality(model, saliency)
