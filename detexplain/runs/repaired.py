"""Reading the record that `detexplain repair` leaves in a dataset that it wrote."""

from pathlib import Path
from typing import Any

from detexplain.io.archive import read_json
from detexplain.runs.run import Run

RECORD = "repair.json"
RECORD_VERSION = 1


def new_in_training(run: Run[Any, Any]) -> set[str]:
    """Return the checksums of the images that a repair added to the training split of a run's data.

    They are no test of a model that was trained on that data. A frame's is that of its video.
    """
    given = run.manifest.given
    labels = Path(run.located(given.annotations or given.images or "."))
    for path in (folder / RECORD for folder in (labels, labels.parent, labels.parent.parent)):
        if path.is_file():
            return set(read_json(path, "repair", RECORD_VERSION, 1 << 28)["new_in_training"])
    return set()
