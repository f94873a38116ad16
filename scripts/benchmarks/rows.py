"""The benchmark's rows: the cases behind each, and its table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

Results = dict[str, list[dict[str, float]]]  # by case, an entry for each repeat
MODELS = {"yolov4-tiny": 16, "yolo-fastest-1.1": 160, "yolov4": 4}  # with the passes in one turn
_FORWARD = [f"engines.forward {name} {passes}" for name, passes in MODELS.items()]
_OVERHEAD = ["own.overhead yolov4-tiny 1", "own.overhead yolo-fastest-1.1 5"]
_VALIDATE = [f"checkpoint.validate {suffix}" for suffix in (".onnx", ".pt")]


@dataclass(frozen=True)
class Figures:
    results: Results

    def value(self, case: str, key: str = "seconds") -> float:
        return median(entry[key] for entry in self.results[case])

    def text(self, case: str, key: str = "seconds", scale: float = 1) -> str:
        """The median, and the range where there were repeats."""
        values = sorted(scale * entry[key] for entry in self.results[case])
        low, middle, high = map(_number, (values[0], median(values), values[-1]))
        return middle if low == high else f"{middle} ({low} to {high})"

    def ratio(self, case: str, other: str, key: str = "seconds") -> float:
        return self.value(case, key) / self.value(other, key)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _times(ratio: float) -> str:
    return f"**{_number(ratio)}x**"


def _xplique(figures: Figures) -> Iterator[list[str]]:
    yield [
        "Boxes",
        "Xplique, s",
        "`hsic`, s",
        "Faster",
        "Engine x algorithm",
        "Xplique, MB",
        "`hsic`, MB",
        "Less memory",
    ]
    engine = figures.value(_FORWARD[0], "TensorFlow") / figures.value(_FORWARD[0], "auto")
    for boxes in (1, 5):
        pair = f"peers.xplique_hsic {boxes}", f"own.hsic {boxes}"
        yield [
            str(boxes),
            *map(figures.text, pair),
            _times(figures.ratio(*pair)),
            f"{engine:.2f} x {figures.ratio(*pair) / engine:.2f}",
            *(figures.text(case, "megabytes") for case in pair),
            _times(figures.ratio(*pair, "megabytes")),
        ]


def _estimator(figures: Figures) -> Iterator[list[str]]:
    pair = "peers.xplique_estimator", "own.estimator"
    yield ["Xplique, ms", "`dx.hsic`, ms", "Faster"]
    yield [
        *(figures.text(case, scale=1000) for case in pair),
        _times(figures.ratio(*pair)),
    ]


def _xaitk(figures: Figures) -> Iterator[list[str]]:
    pair = "peers.xaitk_drise", "own.default_method"
    yield [
        "Method",
        "Seconds",
        "MB",
        "Deletion ↓",
        "Insertion ↑",
        "Deletion, blur ↓",
        "Insertion, blur ↑",
        "Faster",
    ]
    verdicts = "", _times(figures.ratio(*pair))
    for name, case, verdict in zip(("xaitk's D-RISE", "`hsic-parts`"), pair, verdicts, strict=True):
        keys = "deletion black", "insertion black", "deletion blur", "insertion blur"
        metrics = (f"{figures.value(case, key):.3f}" for key in keys)
        yield [name, figures.text(case), figures.text(case, "megabytes"), *metrics, verdict]


def _parts(figures: Figures) -> Iterator[list[str]]:
    case = "own.parts"
    yield ["20 boxes: `hsic-search`, s", "`hsic-parts`, s", "Faster", "Five boxes, in whole passes"]
    ratio = median(entry["search"] / entry["seconds"] for entry in figures.results[case])
    yield [
        figures.text(case, "search"),
        figures.text(case),
        _times(ratio),
        figures.text(case, "five"),
    ]


def _field(figures: Figures) -> Iterator[list[str]]:
    short, long = (f"own.field {times}" for times in (1, 10))
    ratio = median(entry["seconds"] / entry["bare"] for entry in figures.results[short])
    yield [
        "Decoding and bare passes, s",
        "`field`'s pass, s",
        "Ratio",
        "MB",
        "MB at ten times the length",
        "Ratio",
    ]
    memory = (figures.text(case, "megabytes") for case in (short, long))
    yield [
        figures.text(short, "bare"),
        figures.text(short),
        _times(ratio),
        *memory,
        _times(figures.ratio(long, short, "megabytes")),
    ]


def _repair(figures: Figures) -> Iterator[list[str]]:
    case = "studies.repair"
    ratio = median(entry["tenfold"] / entry["seconds"] for entry in figures.results[case])
    yield ["180 images, s", "1,800 images, s", "Ratio"]
    yield [figures.text(case), figures.text(case, "tenfold"), _times(ratio)]


def _live(figures: Figures) -> Iterator[list[str]]:
    case = "studies.live"
    yield ["A second job starts, s", "Cancel, s", "Ctrl-C, s", "Finished maps in the report"]
    times = (figures.text(case, key) for key in ("seconds", "cancel", "interrupt"))
    yield [*times, f"{figures.value(case, 'kept'):.0f} of 2"]


def _overhead(figures: Figures) -> Iterator[list[str]]:
    yield ["Model", "Bare passes, s", "`hsic`, s", "Ratio"]
    for case in _OVERHEAD:
        ratio = median(entry["seconds"] / entry["bare"] for entry in figures.results[case])
        yield [
            case.split()[1],
            figures.text(case, "bare"),
            figures.text(case),
            _times(ratio),
        ]


def _forward(figures: Figures) -> Iterator[list[str]]:
    others = ["ONNX Runtime", "OpenVINO", "TensorFlow"]
    yield ["Model", *(f"{name}, ms" for name in (*others, "`auto`")), "Ratio to the best"]
    for case in _FORWARD:
        ratio = median(e["auto"] / min(e[name] for name in others) for e in figures.results[case])
        times = (figures.text(case, name, 1000) for name in (*others, "auto"))
        yield [case.split()[1], *times, _times(ratio)]


def _checkpoint(figures: Figures) -> Iterator[list[str]]:
    case = "checkpoint.explain"
    names = {
        "onnx": "Its own ONNX export",
        "seconds": "The `.pt`, once exported",
        "first": "The `.pt`, the first time",
        "pytorch": "The `.pt` with `--engine pytorch`",
    }
    yield ["Model", "Seconds", "Against the export"]
    for key, name in names.items():
        ratio = median(entry[key] / entry["onnx"] for entry in figures.results[case])
        yield [name, figures.text(case, key), _times(ratio)]


def _validate(figures: Figures) -> Iterator[list[str]]:
    yield ["Model", "`yolo val`, s", "`diagnose --explain 0`, s", "Share of the time"]
    for case in _VALIDATE:
        ratio = median(entry["seconds"] / entry["yolo"] for entry in figures.results[case])
        times = figures.text(case, "yolo"), figures.text(case)
        yield [f"`{case.split()[1]}`", *times, f"**{ratio:.2f}**"]


def _startup(figures: Figures) -> Iterator[list[str]]:
    yield ["Command", "Seconds"]
    for name, key in (("`--help`", "help"), ("`detect`", "detect")):
        yield [name, figures.text("own.startup", key)]


# A peer's HSIC follows ours, whose masks and map it is checked against.
ROWS: dict[str, tuple[list[str], Callable[[Figures], Iterator[list[str]]]]] = {
    "xplique": (
        ["own.hsic 1", "peers.xplique_hsic 1", _FORWARD[0], "own.hsic 5", "peers.xplique_hsic 5"],
        _xplique,
    ),
    "estimator": (["own.hsic 1", "own.estimator", "peers.xplique_estimator"], _estimator),
    "xaitk": (["own.default_method", "peers.xaitk_drise"], _xaitk),
    "parts": (["own.parts"], _parts),
    "field": (["own.field 1", "own.field 10"], _field),
    "repair": (["studies.repair"], _repair),
    "live": (["studies.live"], _live),
    "checkpoint": (["checkpoint.explain"], _checkpoint),
    "validate": (_VALIDATE, _validate),
    "overhead": (_OVERHEAD, _overhead),
    "forward": (_FORWARD, _forward),
    "startup": (["own.startup"], _startup),
}


def markdown(row: str, results: Results) -> str:
    header, *lines = ROWS[row][1](Figures(results))
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines)
    )
