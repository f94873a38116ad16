"""What a model gets wrong at a threshold, by type of error, and what each type costs."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from detexplain.evaluation.errors import Error, find_errors
from detexplain.evaluation.groups import LEAST_OBJECTS, GroupRecall, judge_groups
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, with_groups
from detexplain.stats.exact import LEAST_IMAGES
from detexplain.studies.diagnose.label_faults import TROUBLES, label_faults
from detexplain.studies.diagnose.payload import DiagnosisPayload, traits

_LEAST_SHARE = 0.15  # a class or a slice is named if it has this share of the misses, or 20


class Standing:
    """A model's scores and errors on a set of records, at one confidence threshold."""

    def __init__(
        self,
        records: Sequence[Record[DiagnosisPayload]],
        labels: Sequence[str],
        threshold: float,
        table: str | None = None,
        resamples: int = 0,
        labelled: Collection[str] = (),
    ) -> None:
        """Score the records, and find their errors.

        `table` names a trial, whose detections are then scored in place of the usual ones.
        `labelled` lists the dataset's classes, which may be more than these records show.
        """
        self.threshold = threshold
        records = with_groups(records)
        self.board = board = Scoreboard([record.scored(labels, table) for record in records])
        self.resamples = board.resamples(resamples)
        self._traits = {record.image: traits(record) for record in records}
        self.object_traits = board.per_object(list(self._traits.values()))
        self.groups = judge_groups(board, self.object_traits, threshold, self.resamples)
        self.errors = [
            error for image in board.images for error in find_errors(image.above(threshold))
        ]
        self.right, self.boxes = (int(counts.sum()) for counts in board.precision_counts(threshold))
        self.objects = len(board.found_at)
        images = len(set(board.object_image.tolist()))
        self.enough_data = self.objects >= LEAST_OBJECTS and images >= LEAST_IMAGES
        self.label_faults = label_faults(self.errors, {*labelled, *board.classes})

    @cached_property
    def troubles(self) -> dict[str, list[Error]]:
        """Return the errors, grouped by the kind of finding that they count under."""
        troubles: dict[str, list[Error]] = {name: [] for name in TROUBLES}
        for error in self.errors:
            troubles.setdefault(self.label_faults.trouble_of(error), []).append(error)
        return troubles

    def cost(self, errors: Sequence[Error]) -> float:
        """Return what fixing these errors would add to F1.

        F1 is used because it weighs a miss and a false box alike.
        """
        gained = sum(error.unfound is not None for error in errors)
        removed = sum(error.detection_index is not None for error in errors)
        if not self.objects:
            return float(bool(removed))
        after = 2 * (self.right + gained) / (self.boxes + gained - removed + self.objects)
        return after - 2 * self.right / (self.boxes + self.objects)

    def slices_of(self, error: Error) -> tuple[str, ...]:
        """Return the slices that an error's true object is in, or none for a false alarm."""
        index = error.truth_index
        return () if index is None else self._traits[error.image.id][index].slices

    @cached_property
    def weak_spots(self) -> list[tuple[str, str, GroupRecall, list[Error]]]:
        """Return the slices and classes whose recall is significantly worse, costliest first.

        Each item holds "slice" or "class", the name, the recall and the missed objects.
        """
        missed = self.troubles["missed"]
        spots = []
        for tag, groups in (("slice", self.groups.slices), ("class", self.groups.classes)):
            for name, group in groups.items():
                if group.verdict == "worse":
                    errors = [
                        error
                        for error in missed
                        if name in (self.slices_of(error) if tag == "slice" else error.labels)
                    ]
                    excess = min(len(errors), -(group.gap.mean or 0) * group.objects)
                    spots.append((excess, (tag, name, group, errors)))
        spots.sort(key=lambda spot: (-spot[0], spot[1][0] != "class"))
        return [
            spot
            for _, spot in spots
            if len(spot[3]) >= min(_LEAST_SHARE * len(missed), 20) and spot[3]
        ]

    @cached_property
    def confusions(self) -> list[tuple[tuple[str, str], int]]:
        """Return each pair of true and predicted class with its count, the commonest first."""
        pairs = Counter(
            (error.labels[1], error.labels[0]) for error in self.troubles["wrong-class"]
        )
        return pairs.most_common()


def labelled_classes(manifest: Manifest) -> set[str]:
    """Return the model's classes that the run's whole dataset has a label of."""
    return set(filter(None, manifest.details.get("dataset", {}).get("classes", {}).values()))
