"""AP50 and AP beside those of `yolo val`, for Ultralytics checkpoints or exports.

python -m scripts.check_yolo_val DATA.yaml MODEL [MODEL ...]

Ultralytics writes a cache beside the labels, so give it a copy of the data.
"""

import sys
import tempfile
from typing import Any

import ultralytics

import detexplain as dx


def both_scores(data: str, model: str) -> tuple[list[float], list[float]]:
    """Ours and theirs."""
    with tempfile.TemporaryDirectory() as out:
        ours = dx.diagnose(model, annotations=data, explain=0, out=f"{out}/ours", workers=1).summary
        yolo: Any = ultralytics.YOLO(model, task="detect")
        theirs = yolo.val(
            data=data, batch=1, project=out, plots=False, verbose=False, workers=0
        ).box
    return [ours["ap50"], ours["ap"]], [float(theirs.map50), float(theirs.map)]


def main() -> None:
    data, *models = sys.argv[1:]
    for model in models:
        ours, theirs = (
            " / ".join(f"{100 * v:.2f}" for v in side) for side in both_scores(data, model)
        )
        print(f"{model}: AP50 / AP are {ours}, and {theirs} in yolo val", flush=True)


if __name__ == "__main__":
    main()
