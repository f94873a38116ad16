"""The rows of labels to review, in the dataset's own terms: its class names, files and ids."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from detexplain.data.dataset import Sample
from detexplain.io.archive import Json, read_json
from detexplain.io.files import write_text
from detexplain.runs.manifest import Manifest
from detexplain.studies.diagnose.rows import DiagnosisSummary
from detexplain.studies.diagnose.summary import BOX_COLUMNS, box_columns

_ORIGINS = "label_origins.json"
_VERSION = 1
REVIEW_SCHEMA = pa.schema(
    {"rank": pa.int64(), "kind": pa.string(), "score": pa.float64()}
    | dict.fromkeys(("image", "file", "text"), pa.string())
    | BOX_COLUMNS
    | {"label_file": pa.string(), "line": pa.int64(), "annotation_id": pa.string()}
)


def write_origins(run: Path, samples: Iterable[Sample]) -> None:
    """Store where each label came from. The samples must have the dataset's own class names."""

    def boxes(sample: Sample) -> list[Json]:
        rows: list[Json] = [
            {"xyxy": box.xyxy, "true_label": box.label} for box in sample.truth or ()
        ]
        for row, origin in zip(rows, sample.origins, strict=False):
            if sample.label_file and sample.label_file.suffix.lower() == ".txt":
                row["line"] = origin.row
            elif origin.id is not None:
                row["annotation_id"] = str(origin.id)
        return rows

    images = {
        str(sample.id): {
            "file": sample.label_file and str(sample.label_file),
            "boxes": boxes(sample),
        }
        for sample in samples
    }
    content = {"format": "detexplain origins", "version": _VERSION, "images": images}
    write_text(run / _ORIGINS, json.dumps(content))


def review_rows(run: Path, manifest: Manifest, summary: DiagnosisSummary) -> list[Json]:
    """Return the rows of label_review.csv."""
    path = run / _ORIGINS
    has_origins = summary.label_review and path.is_file()
    origins = read_json(path, "origins", _VERSION, 1 << 30)["images"] if has_origins else {}
    classes: Mapping[str, str | None] = manifest.details.get("dataset", {}).get("classes", {})
    own_names = {label: name for name, label in reversed(list(classes.items()))}
    rows = []
    for rank, label in enumerate(summary.label_review, 1):
        row = dict.fromkeys(REVIEW_SCHEMA.names) | box_columns(label.predicted, label.truth)
        row |= {"rank": rank, "image": str(label.image), "kind": label.kind, "score": label.score}
        row |= {"file": label.file, "text": label.text}
        row |= {
            key: own_names.get(row[key], row[key]) for key in ("label", "true_label") if row[key]
        }
        origin = origins.get(row["image"], {})
        row["label_file"] = origin.get("file")
        for box in origin.get("boxes", ()) if label.truth else ():
            if label.truth and np.allclose(box["xyxy"], label.truth.xyxy, atol=0.01):
                row |= {key: value for key, value in box.items() if key != "xyxy"}
                break
        rows.append(row)
    return rows
