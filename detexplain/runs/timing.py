"""Estimates how long a number of forward passes will take on this machine."""

import time
import timeit

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.io.images import read_image, sample_photo
from detexplain.perturb.painter import Painter
from detexplain.perturb.perturbation import Masking
from detexplain.probe.executor import Executor
from detexplain.system.progress import duration

_SUMMED = 125_000  # how many integers are added up to measure the processor's speed


def planned_passes(model: Detector, passes: int, other_seconds: float = 0) -> str:
    """Describe the planned passes and their time. `other_seconds` is work outside the model."""
    text = f"Planned: up to {passes:,} {'pass' if passes == 1 else 'passes'}"
    if not passes or (measured := pace(model)) is None:
        return f"{text}."
    seconds = measured[0]
    return (
        f"{text}, about {duration(passes * seconds + other_seconds)} here ({1000 * seconds:.1f} "
        "ms per pass)."
    )


def pace(model: Detector) -> tuple[float, float] | None:
    """Return the seconds of one forward pass and of a fixed sum, or None if the model fails.

    The time of the sum measures the speed of this machine's processor.
    """
    try:
        per_pass = _seconds_per_pass(model)
    except Exception:  # the run itself reports a model that fails, with its traceback
        return None
    return per_pass, min(timeit.repeat(lambda: sum(range(_SUMMED)), number=1, repeat=5))


def _seconds_per_pass(model: Detector) -> float:
    """Time the model on the sample photo, since one of the run's images may crash this process."""
    frame = model.prepare(read_image(sample_photo()))
    painter = Painter(frame, "black")
    shown = np.ones(frame.size[::-1], bool)

    def run(count: int) -> float:
        start = time.perf_counter()
        Executor(model).run(Masking(painter, lambda _: shown, count), lambda *_: None)
        return time.perf_counter() - start

    count = model.threads * model.batch_size
    run(count)  # the first passes also start the engine
    while (spent := run(count)) < 0.15 and count < 64:
        count *= 2
    return spent / count
