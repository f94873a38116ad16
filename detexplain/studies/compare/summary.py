"""Summarizing a comparison's records as paired changes, each B's figure minus A's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pyarrow as pa

from detexplain.evaluation.comparison import BoardComparison, GroupChange, Judged, compare_boards
from detexplain.evaluation.overview import near_duplicate_note
from detexplain.evaluation.paired import Change, Paired, share_change
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import SIZES_IN, SLICES
from detexplain.io.archive import Json
from detexplain.io.tables import record_batch
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, with_groups
from detexplain.runs.summary import VerdictSummary, as_json
from detexplain.studies.compare.payload import FALSE_ALARM, BoxChange, ComparePayload

KINDS = {
    "lost": "object lost",
    "gained": "object gained",
    "new": f"{FALSE_ALARM}, new",
    "gone": f"{FALSE_ALARM}, gone",
}
_CORNERS = ("x0", "y0", "x1", "y1")
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "change", "label"), pa.string())
    | dict.fromkeys(("confidence_a", "confidence_b", *_CORNERS), pa.float64())
    | {"marginal": pa.bool_()}
)


@dataclass(frozen=True)
class GroupRow:
    """How the recall of one class or slice changed."""

    name: str
    is_class: bool
    counts: GroupChange
    recall: Judged
    ap50: Change | None = None  # only a class has AP50 and precision; a slice has neither
    precision: Change | None = None

    def as_json(self) -> Json:
        row: Json = {"label": self.name}
        if not self.is_class:
            row = {"name": self.name, "property": SLICES[self.name].property}
        row |= asdict(self.counts) | _figure("recall", self.recall.figure)
        row |= {"verdict": self.recall.verdict, "p_value": self.recall.p_value}
        if self.ap50 and self.precision:
            row |= _figure("ap50", self.ap50) | _figure("precision", self.precision)
        return row


@dataclass(frozen=True, kw_only=True)
class ComparisonSummary(VerdictSummary):
    """Everything that a comparison reports, which is saved as summary.json."""

    models: list[str]
    differences: list[str] | None
    classifiers: bool
    objects: int
    verdict: str
    compared: BoardComparison
    ap: Change
    changed: Counter[str]  # the number of boxes, by the name of their change
    marginal: Counter[str]  # how many of those boxes only just crossed the threshold
    per_class: list[GroupRow]
    slices: list[GroupRow]
    scene_notes: list[str]

    @property
    def changes(self) -> list[str]:
        """Return the names of the changes: the four usual ones, and any other that occurs."""
        return list(dict.fromkeys([*KINDS.values(), *sorted(self.changed)]))

    def as_json(self) -> Json:
        plain = "findings", "checked", "passes", "models", "differences", "classifiers", "objects"
        keys: Json = as_json({name: getattr(self, name) for name in plain})
        for name in ("ap50", "f1", "precision", "recall"):
            judged = getattr(self.compared, name)
            keys |= _figure(name, judged.figure) | {f"{name}_verdict": judged.verdict}
        return (
            keys
            | _figure("ap", self.ap)
            | {
                "sizes_in": SIZES_IN,
                "verdict": self.verdict,
                "p_value": self.compared.ap50.p_value,
                "lost": self.changed[KINDS["lost"]],
                "gained": self.changed[KINDS["gained"]],
                "false_alarms_new": self.changed[KINDS["new"]],
                "false_alarms_gone": self.changed[KINDS["gone"]],
                "marginal": {kind: self.marginal[name] for kind, name in KINDS.items()},
                "changes": [
                    {"change": name, "boxes": self.changed[name], "marginal": self.marginal[name]}
                    for name in self.changes
                ],
                "per_class": [row.as_json() for row in self.per_class],
                "slices": [row.as_json() for row in self.slices],
            }
        )


def summarize(
    manifest: Manifest, finished: Iterable[Record[ComparePayload]]
) -> tuple[ComparisonSummary, pa.Table]:
    """Return a comparison's summary, without its findings yet, and a row for each changed box."""
    records = with_groups(finished)
    labels = manifest.model.labels
    thresholds = manifest.settings["threshold_a"], manifest.threshold
    first, second = ([record.scored(labels, side) for record in records] for side in "AB")
    paired = Paired(first, second)
    slices = paired.boards[0].per_object([record.payload.slices for record in records])
    compared = compare_boards(paired, thresholds, slices)
    ap = paired.change(Scoreboard.ap)
    changes = [change for record in records for change in record.payload.changes]
    per_class = [
        GroupRow(label, True, *group, *_class_figures(paired, thresholds, label))
        for label, group in compared.classes.items()
    ]
    summary = ComparisonSummary(
        findings=[],
        checked=[],
        passes=sum(record.passes for record in records),
        models=manifest.details["names"],
        differences=manifest.details.get("differences"),
        classifiers=manifest.model.is_classifier,
        objects=len(slices),
        verdict=compared.verdict(ap.change.mean or 0),
        compared=compared,
        ap=ap,
        changed=Counter(change.name for change in changes),
        marginal=Counter(change.name for change in changes if change.marginal),
        per_class=sorted(per_class, key=lambda r: (-r.counts.lost, -r.counts.gained, r.name)),
        slices=[GroupRow(name, False, *group) for name, group in compared.slices.items()],
        scene_notes=near_duplicate_note(paired.boards[0]),
    )
    rows = [_row(record, change) for record in records for change in record.payload.changes]
    return summary, pa.Table.from_batches([record_batch(rows, _SCHEMA)])


def _figure(name: str, figure: Change) -> Json:
    """Return the two JSON entries of a metric: its values for A and B, and its change."""
    return {name: [figure.before, figure.after], f"{name}_change": asdict(figure.change)}


def _class_figures(
    paired: Paired, thresholds: Iterable[float], label: str
) -> tuple[Change, Change]:
    """Return the changes in one class's AP50 and precision."""
    sides = zip(paired.boards, thresholds, strict=True)
    counts = (board.precision_counts(t, board.called == label) for board, t in sides)
    ap50 = paired.change(lambda board, weights: board.curves50[label].ap(weights))
    return ap50, share_change(paired.resamples, *counts)


def _row(record: Record[ComparePayload], change: BoxChange) -> Json:
    """Return a change's row in the table of changed boxes."""
    numbers = zip(
        ("confidence_a", "confidence_b", *_CORNERS),
        (*change.confidences, *change.xyxy),
        strict=True,
    )
    return dict(numbers) | {
        "image": str(record.image),
        "file": record.file,
        "change": change.kind,
        "label": change.label,
        "marginal": change.marginal,
    }
