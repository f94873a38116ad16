"""Whether a model with a known fault gets the right advice first, and whether that reproduces.

python -m scripts.check_advice DATA MODEL [--ids odd]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import detexplain as dx


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--ids", default="odd")
    parser.add_argument("--trials", default="all")
    arguments = parser.parse_args()
    coco, settings = arguments.data / "coco", dx.load_model(arguments.model).input_settings
    faults: dict[str, dict[str, Any]] = {
        "swapped channels": {"channels": "rgb" if settings.channels == "bgr" else "bgr"}
    }
    if settings.size:
        faults["half its size"] = {"size": round(settings.size[0] / 64) * 32}

    def diagnose(trials: str, **options: Any) -> Any:
        with tempfile.TemporaryDirectory() as out:
            data: Any = {
                "images": coco / "val2017",
                "annotations": coco / "annotations/instances_val2017.json",
            }
            return dx.diagnose(
                arguments.model,
                **data,
                **options,
                ids=arguments.ids,
                explain=0,
                trials=trials,
                out=out,
                progress=False,
            ).summary

    def settings_found(summary: Any) -> list[str]:
        return [f["text"] for f in summary["findings"] if f["kind"] == "setting"]

    print("sound:", settings_found(diagnose("channels")))
    for name, fault in faults.items():
        before = diagnose(arguments.trials, **fault)
        first = before["findings"][0]
        print(f"{name}: {first['text']} {first['action']}")
        if first["kind"] == "setting":
            flag, value = first["boxes"]["found with"].split()[:2]
            after = diagnose("none", **fault | {flag[2:].replace("-", "_"): value})
            print(
                f"  Applied, the first gains {100 * (after['ap50'] - before['ap50']):+.1f}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
