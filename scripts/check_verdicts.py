"""How often each family of verdicts is wrong where nothing differs, and what it still finds.

    python -m scripts.check_verdicts OUT.csv [--runs 200]

Objects are simulated, and go through the product's own matcher and tests.
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import scipy

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.comparison import compare_boards
from detexplain.evaluation.groups import Groups, judge_groups
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.paired import Paired
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import traits_of
from detexplain.runs.manifest import Manifest, ModelInfo
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import Resamples
from detexplain.studies.diagnose.gains import measure_gains
from detexplain.studies.diagnose.payload import DiagnosisPayload

THRESHOLD = 0.3
TRIALS = ("size", "size", "tiles", "resize", "channels", "nms")
Truth = list[list[TrueBox]]


@dataclass(frozen=True)
class World:
    recall: float
    classes: int
    objects: int  # of each class
    layout: str  # "apart": an image each. "mixed": one of each class. "clustered": in flocks

    @property
    def labels(self) -> list[str]:
        return [f"class {index}" for index in range(self.classes)]

    def truth(self, rng: np.random.Generator) -> Truth:
        flock = 3 if self.layout == "clustered" else 1
        images = self.objects * {"apart": self.classes, "mixed": 1, "clustered": 2}[self.layout]
        truth: Truth = [[] for _ in range(images)]
        for index, label in enumerate(self.labels):
            homes = (
                rng.permutation(images)
                if self.layout != "apart"
                else range(index * self.objects, images)
            )
            for number in range(self.objects):
                boxes = truth[homes[number // flock]]
                x, (width, height) = 400.0 * len(boxes), np.exp(rng.uniform(2.5, 5.5, 2))
                boxes.append(TrueBox((x, 0.0, x + width, height), label, False))
        return [boxes for boxes in truth if boxes]

    def detect(
        self, truth: Truth, rng: np.random.Generator, weak: float | None = None
    ) -> list[ScoredImage]:
        """In clusters, an image's objects share their luck, and those of one class still more."""
        shares = np.sqrt((0.3, 0.5, 0.2) if self.layout == "clustered" else (0, 0, 1))
        labels, images = self.labels, []
        cuts = np.full(self.classes, scipy.stats.norm.ppf(self.recall))
        cuts[0] = cuts[0] if weak is None else scipy.stats.norm.ppf(weak)
        for number, boxes in enumerate(truth):
            classes = np.array([labels.index(box.label) for box in boxes])
            luck = shares[0] * rng.normal() + shares[1] * rng.normal(size=self.classes)[classes]
            is_found = luck + shares[2] * rng.normal(size=len(boxes)) < cuts[classes]
            rows = [
                (*boxes[i].xyxy, rng.uniform(0.3, 1), classes[i]) for i in np.flatnonzero(is_found)
            ]
            for _ in range(rng.poisson(0.3)):
                rows.append((0, 500, 50, 550, rng.uniform(0.3, 0.8), rng.integers(self.classes)))
            table = DetectionTable.from_rows(sorted(rows, key=lambda row: -row[4]))
            images.append(ScoredImage(boxes, table, labels, id=number))
        return images


def groups_of(images: list[ScoredImage]) -> Groups:
    board = Scoreboard(images)
    traits = board.per_object([traits_of(image.truth, None, None) for image in images])
    return judge_groups(board, traits, THRESHOLD, Resamples(len(images), 0))


def false_group(world: World, rng: np.random.Generator) -> bool:
    groups = groups_of(world.detect(world.truth(rng), rng))
    return any(g.verdict in ("worse", "better") for g in (groups.classes | groups.slices).values())


def false_comparison(world: World, rng: np.random.Generator) -> bool:
    truth = world.truth(rng)
    paired = Paired(world.detect(truth, rng), world.detect(truth, rng), resamples=0)
    traits = paired.boards[0].per_object([traits_of(boxes, None, None) for boxes in truth])
    result = compare_boards(paired, (THRESHOLD, THRESHOLD), [trait.slices for trait in traits])
    groups = [judged for _, judged in (result.classes | result.slices).values()]
    tests = (result.ap50, result.f1, result.precision, result.recall, *groups)
    return any(test.verdict in ("worse", "better") for test in tests)


def false_advice(world: World, rng: np.random.Generator) -> bool:
    truth = world.truth(rng)
    plain, *tried = (world.detect(truth, rng) for _ in range(1 + len(TRIALS)))
    cost = {"flags": [], "passes": 1, "pixels": 1}
    manifest = Manifest(
        kind="diagnosis",
        model=ModelInfo(name="simulated", checksum="", labels=world.labels),
        annotations=None,
        settings={"threshold": THRESHOLD},
        trials={str(number): {"kind": kind} | cost for number, kind in enumerate(TRIALS)},
    )
    records = [
        Record(
            image=number,
            file="",
            payload=DiagnosisPayload(),
            truth=tuple(image.truth),
            detections=image.detections,
            tables={str(trial): images[number].detections for trial, images in enumerate(tried)},
        )
        for number, image in enumerate(plain)
    ]
    return any(gain.advised for gain in measure_gains(manifest, records, None))


def finds_the_weak_class(world: World, rng: np.random.Generator) -> bool:
    groups = groups_of(world.detect(world.truth(rng), rng, weak=0.2))
    return groups.classes["class 0"].verdict == "worse"


Check = Callable[[World, np.random.Generator], bool]
FAMILIES: dict[str, Check] = {
    "classes and slices": false_group,
    "comparison": false_comparison,
    "trials": false_advice,
}
SIZES = {"few": (20, 22), "many": (4, 200)}


def count(check: Check, world: World, runs: int) -> int:
    return sum(
        check(world, np.random.default_rng([run, world.objects, round(100 * world.recall)]))
        for run in range(runs)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    cases: list[tuple[str, Check, float]] = [("a class at 20%", finds_the_weak_class, 0.85)]
    cases += [(*family, recall) for family in FAMILIES.items() for recall in (0.1, 0.5, 0.9)]
    with arguments.out.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("family", "recall", "objects", "layout", "runs", "verdicts"))
        for (name, check, recall), size in product(cases, SIZES):
            for layout in ("apart", "mixed", "clustered"):
                world = World(recall, *SIZES[size], layout)
                verdicts = count(check, world, arguments.runs)
                writer.writerow((name, recall, size, layout, arguments.runs, verdicts))
                file.flush()


if __name__ == "__main__":
    main()
