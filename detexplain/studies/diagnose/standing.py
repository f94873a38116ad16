"""What a model gets wrong at a threshold, by type of error, and what each type costs."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from detexplain.evaluation.errors import Error, find_errors
from detexplain.evaluation.groups import GroupRecall, can_be_judged, judge_groups
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import Resamples
from detexplain.studies.diagnose.payload import DiagnosisPayload, traits

# By the kind of its finding: the types of error that a trouble is made of.
TROUBLES = {
    "missed": ("missed",),
    "wrong-class": ("class",),
    "bad-boxes": ("localization",),
    "false-alarms": ("background", "both"),
    "duplicates": ("duplicate",),
}
_LEAST_SHARE = 0.15  # of the misses, for a class or a slice to be named


class Standing:
    """With `table`, that of the model under a trial's setting."""

    def __init__(
        self,
        records: Sequence[Record[DiagnosisPayload]],
        labels: Sequence[str],
        threshold: float,
        table: str | None = None,
        resamples: int = 0,
    ) -> None:
        self.threshold = threshold
        self.board = board = Scoreboard([record.scored(labels, table) for record in records])
        self.resamples = Resamples(board.units, resamples)
        self._traits = {record.image: traits(record) for record in records}
        self.object_traits = board.per_object(list(self._traits.values()))
        self.groups = judge_groups(board, self.object_traits, threshold, self.resamples)
        self.errors = [
            error for image in board.images for error in find_errors(image.above(threshold))
        ]
        self.right, self.boxes = (int(counts.sum()) for counts in board.precision_counts(threshold))
        self.objects = len(board.found_at)
        self.enough_data = can_be_judged(board, np.ones(self.objects, bool))

    @cached_property
    def troubles(self) -> dict[str, list[Error]]:
        return {
            name: [e for e in self.errors if e.kind in kinds] for name, kinds in TROUBLES.items()
        }

    def cost(self, errors: Sequence[Error]) -> float:
        """What putting them right would add to F1, which weighs a miss and a false box alike."""
        gained = sum(error.unfound is not None for error in errors)
        removed = sum(error.detection_index is not None for error in errors)
        if not self.objects:
            return float(bool(removed))
        after = 2 * (self.right + gained) / (self.boxes + gained - removed + self.objects)
        return after - 2 * self.right / (self.boxes + self.objects)

    def slices_of(self, error: Error) -> tuple[str, ...]:
        index = error.truth_index
        return () if index is None else self._traits[error.image.id][index].slices

    @cached_property
    def weak_spots(self) -> list[tuple[str, str, GroupRecall, list[Error]]]:
        """Each slice or class that is worse beyond chance, with its misses; costliest first."""
        missed, spots = self.troubles["missed"], []
        for tag, groups in (("slice", self.groups.slices), ("class", self.groups.classes)):
            for name, group in groups.items():
                if group.verdict == "worse":
                    errors = [
                        e
                        for e in missed
                        if name in (self.slices_of(e) if tag == "slice" else e.labels)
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
        """Each true class and what it is called, the commonest first."""
        pairs = Counter(
            (error.labels[1], error.labels[0]) for error in self.troubles["wrong-class"]
        )
        return pairs.most_common()
