"""What a sweep stores of one image."""

from typing import Self

from pydantic import BaseModel

from detexplain.core.detections import Target
from detexplain.runs.record import Payload


class Result(BaseModel):
    """One method on one image. Lists run over the image's targets."""

    passes: list[int]
    total_passes: int
    seconds: float
    metrics: dict[str, list[float]] = {}  # by column
    curves: dict[str, list[list[float]]] = {}

    def with_columns_of(self, other: "Result") -> "Result":
        columns = {"metrics": other.metrics | self.metrics, "curves": other.curves | self.curves}
        return self.model_copy(update=columns)


class SweepPayload(Payload):
    follows_labels = False

    targets: tuple[Target, ...] = ()
    results: dict[str, Result] = {}  # by the method's key

    def lacking(self, method: str, columns: tuple[str, ...]) -> list[str]:
        measured = self.results[method].metrics if method in self.results else {}
        return [column for column in columns if column not in measured]

    def merged(self, newer: Self) -> Self:
        results = dict(self.results)
        for method, result in newer.results.items():
            results[method] = results.get(method, result).with_columns_of(result)
        return newer.model_copy(update={"results": results})
