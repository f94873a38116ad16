"""Check D-RISE, the metrics and the error types against xaitk-saliency, Xplique and tidecv.

Run it in an environment that has those packages, as docs/checks.md shows. Exits 1 on a mismatch.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import detexplain as dx
from detexplain.adapters.detector import Detector
from detexplain.io.images import read_image
from detexplain.metrics.fidelity import SUBSETS, Fidelity
from detexplain.perturb.masks import SoftMasks
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scorer

Check = tuple[str, float, float]  # a name, the largest difference, and the most that is allowed
_TIDE_NAMES = {
    "Cls": "class",
    "Loc": "localization",
    "Both": "both",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
}


def xaitk(model: Detector, image: np.ndarray) -> Iterator[Check]:
    """It gets our masks and the model's proposals, and does the scoring and the weighting."""
    from xaitk_saliency.impls.gen_detector_prop_sal.drise_scoring import DRISEScoring

    [ours] = dx.explain(model, image, top=1, method="drise", budget=100)
    soft = SoftMasks(ours.image_size, 16, 100, np.random.default_rng(0))
    masks = np.array([soft(index) for index in range(100)])
    shift = np.array([0, 0, 1, 1])  # its boxes include their last pixel
    rows = []
    for mask in masks:
        [proposals] = model.propose(np.rint(image * mask[..., None]).astype(np.uint8)[None])
        every = np.column_stack(
            [proposals.xyxy - shift, proposals.objectness, proposals.probabilities]
        )
        rows.append(np.resize(every, (3000, every.shape[1])))
    target = np.concatenate(
        [np.subtract(ours.target.xyxy, shift), [1], np.array(ours.target.class_vector)]
    )
    [theirs] = DRISEScoring().generate(target[None], np.array(rows), masks)
    yield (
        "D-RISE map, scaled to 1",
        np.abs(ours.saliency / ours.saliency.max() - theirs).max(),
        1e-3,
    )


def xplique(model: Detector, image: np.ndarray) -> Iterator[Check]:
    import tensorflow as tf
    from xplique import metrics

    [explanation] = dx.explain(model, image, top=1, method="drise", budget=100)
    # Ranks have no ties, which the two libraries break in opposite orders.
    heat = (
        explanation.saliency.ravel()
        .argsort()
        .argsort()
        .reshape(explanation.saliency.shape)
        .astype(np.float32)
    )
    [ours] = dx.evaluate(model, image, heat, targets=explanation.target, steps=10)
    frame = model.prepare(image)
    scorer = Scorer([explanation.target], model.labels, frame)

    def score(batch: np.ndarray) -> np.ndarray:
        return np.array(
            [
                scorer.read(image_proposals)[0, 0]
                for image_proposals in model.propose(batch.astype(np.uint8))
            ]
        )

    def operator(_: Any, inputs: Any, targets: Any) -> Any:
        return tf.numpy_function(score, [inputs], tf.float32)

    inputs = (score, image[None].astype(np.float32), np.ones((1, 1), np.float32))
    for name in ("Deletion", "Insertion"):
        theirs = getattr(metrics, name)(*inputs, steps=10, operator=operator)(heat[None])
        yield name, abs(getattr(ours, name.lower()) - theirs), 1e-5

    hidden = Fidelity(
        Probe(ModelImage(model, image, frame), [explanation.target]), 0
    ).hidden.reshape(-1, 9, 9, 1)
    shown = tf.image.resize(1.0 - hidden.astype(np.float32), image.shape[:2], "nearest")
    fidelity = metrics.MuFidelity(*inputs, batch_size=SUBSETS, operator=operator)
    fidelity._perturb_samples = lambda images, count: (images * shown, shown[None])  # our subsets
    yield "μFidelity", abs(ours.mu_fidelity - fidelity(heat[None])), 1e-3


def tide(model: Detector, images: Path, annotations: Path) -> Iterator[Check]:
    from tidecv import TIDE, Data

    def xywh(box: Any) -> list[float]:
        return [box[0], box[1], box[2] - box[0], box[3] - box[1]]

    truth, predicted = Data("truth"), Data("found")
    with tempfile.TemporaryDirectory() as out:
        run = dx.diagnose(
            model, images=images, annotations=annotations, out=out, explain=0, workers=1
        )
        for record in run.folder.records():
            for box in record.truth or ():
                add = truth.add_ignore_region if box.crowd else truth.add_ground_truth
                add(record.image, model.labels.index(box.label), xywh(box.xyxy))
            assert record.detections is not None
            for *xyxy, confidence, index in record.detections.to_rows().tolist():
                predicted.add_detection(record.image, int(index), confidence, xywh(xyxy))
    for index, label in enumerate(model.labels):
        truth.add_class(index, label)
    theirs = TIDE().evaluate(truth, predicted, mode=TIDE.BOX)
    print({key: run.summary[key] for key in ("errors", "ignored_in_crowds", "ap50_cost", "ap50")})
    for kind, cost in theirs.fix_main_errors().items():
        name = _TIDE_NAMES[kind.short_name]
        count = run.summary["errors"][name] + run.summary["ignored_in_crowds"][name]
        yield f"{name} errors, with those in crowds", abs(count - len(theirs.error_dict[kind])), 0
        if name != "missed":  # see docs/methods/diagnosis.md
            yield (
                f"{name} errors' AP50 cost, in points",
                abs(100 * run.summary["ap50_cost"][name] - cost),
                0.1,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "images", "annotations"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    model = dx.load_model(arguments.model)
    # At the model's own size, so that both sides mask the same pixels.
    image = model.prepare(read_image(min(arguments.images.glob("*.jpg")))).pixels
    checks = [
        *xaitk(model, image),
        *xplique(model, image),
        *tide(model, arguments.images, arguments.annotations),
    ]
    for name, difference, allowed in checks:
        print(f"{'ok  ' if difference <= allowed else 'FAIL'} {name}: differs by {difference:.2g}")
    sys.exit(not all(difference <= allowed for _, difference, allowed in checks))


if __name__ == "__main__":
    main()
