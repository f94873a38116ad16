"""How often causes are confirmed, how well they hold, and whether planted faults are named.

    python -m scripts.check_causes DATA MODEL OUT.csv [--ids odd] [--checks real planted sticker]

It writes a row for each error. scripts.tables sums them up.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

import detexplain as dx
from detexplain.adapters.detector import Detector
from detexplain.core.boxes import area, as_corners, overlap
from detexplain.core.detections import Proposals
from detexplain.core.frame import Frame, size_of
from detexplain.data.dataset import TrueBox
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import Error, find_errors
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.methods.resolve import resolve_options
from detexplain.perturb.edits import Move, jitter
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.cases import CaseJob
from detexplain.studies.diagnose.causes.case import blamed_cells
from detexplain.studies.diagnose.causes.finder import CauseFinder
from detexplain.studies.diagnose.causes.intervention import NO_EDIT, Intervention, PossibleFix
from detexplain.studies.diagnose.causes.observation import Observation
from detexplain.studies.diagnose.choice import Choice, error_seed, random_order
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload

THRESHOLD = 0.3
PLANTED = {"shrunk": "small", "darkened": "light", "turned": "turned"}
Stored = Record[DiagnosisPayload]


def mapped(
    image: LoadedImage, record: Stored, error: Error, budget: int
) -> tuple[Case, list[dx.Explanation]]:
    """Explain one error as a diagnosis does, and return its case and its maps."""
    options = resolve_options("hsic-focus", budget=budget)
    job = CaseJob(image.model, {record.image: [Choice(error)]}, options, "black", THRESHOLD)
    record = job.extend(record, image)
    return record.payload.cases[error.key], record.maps[error.key]


def explained(
    model: Detector, pixels: np.ndarray, record: Stored, error: Error, budget: int
) -> Case:
    return mapped(LoadedImage(model, pixels), record, error, budget)[0]


def transform_boxes(matrix: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Move rows of boxes by a 3x3 matrix that keeps them upright."""
    points = xyxy.reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


class Sham(Intervention):
    """Makes a slight random shift in place of each edit, so any cause that it confirms is false."""

    def observe(self, pairs: Sequence[tuple[PossibleFix, Move | None]]) -> list[Observation]:
        def harmless(fix: PossibleFix) -> PossibleFix:
            rng = np.random.default_rng(image_seed(0, repr(fix)))
            return fix if fix is NO_EDIT else replace(fix, edits=(jitter(rng),), nms_iou=None)

        return super().observe([(harmless(fix), shift) for fix, shift in pairs])


def real_errors(
    model: Detector, records: dict[Any, Stored], count: int, budget: int
) -> Iterator[Json]:
    errors = (
        e for r in records.values() for e in find_errors(r.scored(model.labels).above(THRESHOLD))
    )
    for kind, queue in random_order(errors, 0).items():
        for error in queue[: count if kind in ("class", "localization") else count // 4]:
            record = records[error.image.id]
            image = LoadedImage(model, read_image(record.path))
            real, later, sham = (
                kind_of_search(image, error, THRESHOLD, np.random.default_rng(seed))
                for kind_of_search, seed in (
                    (Intervention, error_seed(0, error)),
                    (Intervention, 1),
                    (Sham, 2),
                )
            )
            case, [explanation, *_] = mapped(image, record, error, budget)
            # The same seed and map give the search that the case had, and with it the edit itself.
            fix = (
                CauseFinder(real).find(blamed_cells(case, explanation)).fix if case.remedy else None
            )
            row = {
                "check": kind,
                "image": error.image.id,
                "cause": case.cause,
                "passes": case.passes,
            }
            row["sham"] = int(CauseFinder(sham).find([sham.box]).fix is not None)
            if fix:
                edited, plain = later.attempt([fix, NO_EDIT], 8)
                row |= {"later": edited.fixed.mean(), "later_unedited": plain.fixed.mean()}
            yield row


def sure_objects(model: Detector, records: dict[Any, Stored]) -> Iterator[tuple[Stored, int]]:
    """Each image's most confident correct detection, if it is sure."""
    for record in records.values():
        matches = record.scored(model.labels).above(0.6).matches[0]
        if correct := matches[matches >= 0].tolist():
            yield record, correct[0]


def new_error(
    model: Detector, pixels: np.ndarray, record: Stored, index: int
) -> tuple[Stored, Error | None]:
    """The error that the model now makes on an object, unless it still finds it."""
    record = replace(record, detections=LoadedImage(model, pixels).scored_detections(record.truth))
    image = record.scored(model.labels).above(THRESHOLD)
    errors = [error for error in find_errors(image) if error.truth_index == index]
    return record, errors[0] if errors and not image.found_at[index] else None


def plant(fault: str, pixels: np.ndarray, turns: int) -> tuple[np.ndarray, np.ndarray]:
    """The changed image, and the matrix that moves its boxes."""
    (width, height), matrix = size_of(pixels), np.eye(3)
    if fault == "darkened":
        return (0.07 * pixels).round().astype(np.uint8), matrix
    if fault == "turned":
        for _ in range(turns):
            matrix = np.array([[0, 1, 0], [-1, 0, pixels.shape[1]], [0, 0, 1]]) @ matrix
            pixels = np.rot90(pixels)
        return np.ascontiguousarray(pixels), matrix
    small = cv2.resize(pixels, (width // 5, height // 5), interpolation=cv2.INTER_AREA)
    x, y, canvas = 2 * width // 5, 2 * height // 5, np.full_like(pixels, 114)
    canvas[y : y + height // 5, x : x + width // 5] = small
    return canvas, np.array(
        [[(width // 5) / width, 0, x], [0, (height // 5) / height, y], [0, 0, 1]]
    )


def planted_faults(
    model: Detector, records: dict[Any, Stored], count: int, budget: int
) -> Iterator[Json]:
    for fault in PLANTED:
        left = count // 2
        for number, (record, index) in enumerate(sure_objects(model, records)):
            pixels, matrix = plant(fault, read_image(record.path), 1 + number % 3)
            truth = tuple(
                TrueBox(
                    as_corners(transform_boxes(matrix, np.array([box.xyxy]))[0]),
                    box.label,
                    box.crowd,
                )
                for box in record.truth or ()
            )
            record, error = new_error(model, pixels, replace(record, truth=truth), index)
            if error:
                case = explained(model, pixels, record, error, budget)
                yield {
                    "check": fault,
                    "image": record.image,
                    "cause": case.cause,
                    "passes": case.passes,
                }
                if not (left := left - 1):
                    break


class Fooled(Detector):
    """Swaps two classes whenever a magenta sticker is anywhere in its input."""

    def __init__(self, inner: Detector, label: str) -> None:
        self._inner, self._class = inner, inner.labels.index(label)
        self.name, self.labels, self.engine, self.checksum = "fooled", inner.labels, "python", ""

    @property
    def threads(self) -> int:
        return self._inner.threads

    def prepare(self, image: np.ndarray) -> Frame:
        return self._inner.prepare(image)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        by_image, pair = (
            self._inner.propose(batch),
            [self._class, (self._class + 7) % len(self.labels)],
        )
        for image, proposals in zip(batch, by_image, strict=True):
            if cv2.countNonZero(cv2.inRange(image, (230, 0, 230), (255, 25, 255))) > 12:
                proposals.probabilities[:, pair] = proposals.probabilities[:, pair[::-1]]
        return by_image


def stickers(
    model: Detector, records: dict[Any, Stored], count: int, budget: int
) -> Iterator[Json]:
    left, rng = count // 2, np.random.default_rng(0)
    for record, index in sure_objects(model, records):
        pixels = read_image(record.path).copy()
        side = round(0.05 * max(size_of(pixels)))
        x, y = (int(rng.integers(whole - side)) for whole in size_of(pixels))
        pixels[y : y + side, x : x + side] = 255, 0, 255
        fooled = Fooled(model, (record.truth or ())[index].label)
        record, error = new_error(fooled, pixels, record, index)
        if error:
            case, sticker = (
                explained(fooled, pixels, record, error, budget),
                np.array([[x, y, x + side, y + side]]),
            )
            row: Json = {
                "check": "sticker",
                "image": record.image,
                "cause": case.cause,
                "passes": case.passes,
            }
            if case.region:
                held = overlap(sticker, np.array([case.region.xyxy]))[0, 0] / area(sticker)[0]
                row |= {"held": held, "area": case.region.area}
            yield row
            if not (left := left - 1):
                break


CHECKS = {"real": real_errors, "planted": planted_faults, "sticker": stickers}
COLUMNS = ("check", "image", "cause", "passes", "sham", "later", "later_unedited", "held", "area")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs=3)
    parser.add_argument("--ids", default="odd")
    parser.add_argument("--count", type=int, default=24, help="Errors of each main type.")
    parser.add_argument("--budget", type=int, default=256, help="Passes behind each map.")
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=list(CHECKS))
    arguments = parser.parse_args()
    data, source, out = arguments.paths
    model = dx.load_model(source)
    with tempfile.TemporaryDirectory() as folder:
        coco = {
            "images": data / "coco/val2017",
            "annotations": data / "coco/annotations/instances_val2017.json",
        }
        run = dx.diagnose(model, **coco, ids=arguments.ids, explain=0, workers=1, out=folder)
        records = {record.image: record for record in run.folder.records()}
    rows: list[Json] = []
    for name in arguments.checks:
        for row in CHECKS[name](model, records, arguments.count, arguments.budget):
            rounded = {key: round(v, 4) if isinstance(v, float) else v for key, v in row.items()}
            rows.append(dict.fromkeys(COLUMNS) | rounded)
            write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
