"""What the tests of run folders share."""

import hashlib
import os
import signal
import time
from pathlib import Path

import detexplain as dx
from detexplain.adapters.detector import Detector

QUICK = {"methods": ["hsic", "drise"], "budget": 60, "metrics": ["deletion", "mu_fidelity"]}


def results(path):
    """All that a run holds, but for its timings and its total of passes."""
    run = dx.load_run(path)
    maps = {
        (image, method): [hashlib.sha1(one.heat.tobytes()).hexdigest() for one in found]
        for image in run.images
        for method, found in run.explanations(image).items()
    }
    for entry in run.summary["methods"].values():
        del entry["seconds_per_image"]
    del run.summary["passes"]
    return repr(run.boxes.drop_columns("image_seconds").to_pylist()), run.summary, maps


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class Watched(Detector):
    """A model that logs each load in a worker, and kills its worker on the passes in `fatal`."""

    def __init__(self, inner, log, fatal=(), always=False):
        self.inner, self.log, self.fatal, self.always = inner, Path(log), fatal, always
        self.name, self.labels, self.checksum = inner.name, inner.labels, inner.checksum
        self.engine, self.home, self.passes = inner.engine, os.getpid(), 0
        self.log.mkdir(exist_ok=True)

    def __setstate__(self, state):
        vars(self).update(state, passes=0)
        with (self.log / f"loaded-{os.getpid()}").open("a") as file:
            file.write("x")

    def prepare(self, image):
        return self.inner.prepare(image)

    def propose(self, batch):
        self.passes += len(batch)
        due = self.passes in self.fatal and os.getpid() != self.home
        if due and (self.always or not (self.log / "killed").exists()):
            (self.log / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.inner.propose(batch)


class TakesGpu(Watched):
    """A model that claims to be on a GPU, and logs which ones each worker can see."""

    on_gpu = True

    def __setstate__(self, state):
        super().__setstate__(state)
        (self.log / f"gpu-{os.getpid()}").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
