"""The data that a sweep stores for each image."""

from typing import Self

from pydantic import BaseModel

from detexplain.core.detections import Target
from detexplain.runs.record import Payload


class Result(BaseModel):
    """One method's cost and metrics on one image. Each list has an entry for each target."""

    passes: list[int]
    total_passes: int
    seconds: float
    metrics: dict[str, list[float]] = {}  # by column
    curves: dict[str, list[list[float]]] = {}

    def with_columns_of(self, other: "Result") -> "Result":
        """Return this result with any metrics and curves that only `other` has."""
        columns = {"metrics": other.metrics | self.metrics, "curves": other.curves | self.curves}
        return self.model_copy(update=columns)


class SweepPayload(Payload):
    """One image's explained boxes, and each method's result on them."""

    follows_labels = False

    targets: tuple[Target, ...] = ()
    results: dict[str, Result] = {}  # by the method's key

    def lacking(self, method: str, columns: tuple[str, ...]) -> list[str]:
        """Return the `columns` that have not yet been measured for a method."""
        measured = self.results[method].metrics if method in self.results else {}
        return [column for column in columns if column not in measured]

    def merged(self, newer: Self) -> Self:
        """Combine this payload with a newer one. Values that are already stored are kept."""
        results = dict(self.results)
        for method, result in newer.results.items():
            results[method] = results.get(method, result).with_columns_of(result)
        return newer.model_copy(update={"results": results})
