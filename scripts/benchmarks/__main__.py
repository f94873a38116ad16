"""Time detexplain beside Xplique, xaitk-saliency and other engines. Use a quiet machine.

The peers are installed in an environment of their own. The same command resumes.
"""

import argparse
import json
import platform
import re
import sys
from pathlib import Path

from detexplain.io.files import digest, sha256, write_text
from detexplain.system.threads import usable_cores
from scripts.benchmarks.rows import ROWS, Results, markdown
from scripts.benchmarks.timing import run_process

ROOT = Path(__file__).resolve().parents[2]
_ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}  # safe with the peers' TensorFlow: see docs/engines.md
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}  # the peers would get none


def peers_python(folder: Path) -> Path:
    python, wanted = folder / "bin" / "python", ROOT / "scripts" / "benchmarks" / "peers.txt"
    stamp = folder / wanted.name
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", folder],
            [python, "-m", "pip", "install", "-q", "uv"],
            [python, "-m", "uv", "pip", "install", "-q", "-e", ROOT, "-r", wanted],
        ):
            run_process(command)
        write_text(stamp, wanted.read_text())
    return python


def hardware() -> str:
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", facts)
    vectors = next((kind for kind in ("avx512f", "avx2") if kind in facts), platform.machine())
    return f"{usable_cores()} cores of {name[1] if name else platform.processor()} ({vectors})"


def code_version() -> str:
    files = (
        p
        for pattern in ("detexplain/**/*.py", "scripts/benchmarks/*.*")
        for p in ROOT.glob(pattern)
    )
    return digest(*map(sha256, sorted(files)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the test data's folder: see docs/reproduce.md")
    parser.add_argument("--image", type=Path, help="default: COCO's image 5001")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "benchmark")
    parser.add_argument("--peers", type=Path, default=ROOT / ".venv-peers")
    arguments = parser.parse_args()
    image = arguments.image or arguments.data / "coco" / "val2017" / "000000005001.jpg"
    for path in (image, arguments.data / "models" / "yolov4-tiny"):
        if not path.exists():
            parser.error(f"{path} is missing. docs/reproduce.md shows how the data is laid out.")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1.")

    given = {"version": 1, "hardware": hardware(), "image": image.name}
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.json"
    stored = json.loads(path.read_text()) if path.exists() else given | {"results": {}}
    if any(stored[key] != value for key, value in given.items()):
        parser.error(f"{path} is from another machine or image. Choose another --out.")
    results: Results = stored["results"]
    # Round by round, so that both sides of a ratio meet the same drift in the machine's speed.
    for done in range(arguments.repeats):
        for case in (case for row in arguments.rows for case in ROWS[row][0]):
            if len(results.setdefault(case, [])) > done:
                continue
            is_ours = case.startswith(("own.", "checkpoint.", "studies."))
            python = sys.executable if is_ours else peers_python(arguments.peers)
            print(f"Round {done + 1}: {case}", file=sys.stderr)
            output, _, megabytes = run_process(
                [
                    python,
                    "-m",
                    "scripts.benchmarks.case",
                    arguments.data,
                    image,
                    arguments.out,
                    *case.split(),
                ],
                {"PYTHONPATH": str(ROOT)} | ({} if is_ours else _ONEDNN) | _NO_GPU,
            )
            results[case].append(json.loads(output.splitlines()[-1]) | {"megabytes": megabytes})
            stored["code"] = sorted({*stored.get("code", []), code_version()})
            write_text(path, json.dumps(stored, indent=1))
    print(f"On {stored['hardware']}. Medians, with ranges.")
    if stored["code"] != [code_version()]:
        print("Some were measured before the code changed. For fresh ones, choose another --out.")
    for row in arguments.rows:
        print(f"\n## {row}\n\n{markdown(row, results)}")


if __name__ == "__main__":
    main()
