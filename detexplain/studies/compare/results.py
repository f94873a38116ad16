"""A comparison's run folder, for reading."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from detexplain.data.dataset import ImageId
from detexplain.io.archive import Json
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.gallery import Card, Entry, Gallery, map_figure
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.compare import wording
from detexplain.studies.compare.payload import BoxChange, ComparePayload
from detexplain.studies.compare.summary import KINDS, summarize
from detexplain.viz import overlay
from detexplain.viz.wording import facts


class Comparison(Run[ComparePayload]):
    """`boxes` has a row for each change. `explanations` has A's and B's map of each regression."""

    payload = ComparePayload

    def summarize(self, records: Iterator[Record[ComparePayload]]) -> tuple[Json, pa.Table]:
        return summarize(self.manifest, records)

    def sections(self) -> list[Section]:
        return wording.sections(self.summary)

    def gallery(self) -> Gallery:
        entries = []
        for record in self.folder.records():
            for change in record.payload.changes:
                tags = [
                    ("change", change.name),
                    ("margin", wording.NEAR if change.marginal else wording.REAL),
                    ("class", change.label),
                ]
                if change.truth is not None:
                    tags += [("slice", name) for name in record.payload.slices[change.truth]]
                entries.append(
                    Entry(
                        record.image,
                        change,
                        tuple(tags),
                        figures=2 if change.key in record.map_keys else 0,
                    )
                )
        entries.sort(
            key=lambda entry: (
                not entry.figures,
                list(KINDS).index(entry.key.kind),
                -abs(entry.key.confidences[1] - entry.key.confidences[0]),
            )
        )
        return Gallery(entries, self._open, featured=any(entry.figures for entry in entries))

    def _open(self, image: ImageId) -> tuple[Photo, Callable[[BoxChange], Card]]:
        record = self.folder.read(image, maps=True, pictures=True)
        assert record is not None
        return self.photo(record), lambda change: self._card(record, change)

    def _card(self, record: Record[ComparePayload], change: BoxChange) -> Card:
        names, (before, after) = self.manifest.details["names"], change.confidences
        commands = [
            flags
            and explain_command(
                record.path or record.file, flags, box=box_flag(change.xyxy), label=change.label
            )
            for flags in self.manifest.details["flags"]
        ]
        maps, figures = record.maps.get(change.key, []), []
        for side, name, explanation, command in zip("AB", names, maps, commands, strict=False):
            frame = overlay.map_frame(maps[0].scene())
            figures.append(
                map_figure(
                    f"{side}: {name}",
                    explanation,
                    frame=frame,
                    lines=[*facts(explanation.scene()), *explanation.warnings],
                    command=command,
                )
            )
        style = ("predicted", "predicted") if change.truth is None else ("true", "labelled")
        title = f"{change.label} {change.kind}: {before:.2f} to {after:.2f}"
        said = f"Its confidence is {before:.2f} with A and {after:.2f} with B."
        if change.instead:
            right, wrong = ("A", "B") if change.kind == "lost" else ("B", "A")
            title = f"{change.label} {change.kind}: {wrong} {change.instead.partition(',')[0]}"
            said = f"{right} finds it at {max(before, after):.2f}, and {wrong} {change.instead}."
        return Card(
            title=title,
            file=record.file,
            boxes=[(style[0], f"{style[1]} {change.label}", change.xyxy)],
            lines=[f"{change.name.capitalize()}. {said}"],
            figures=figures,
            command=commands[1],
        )
