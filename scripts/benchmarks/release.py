"""Cases that any release can run, by its public names alone: CASE MODEL IMAGE. Prints seconds."""

import sys
import time
import warnings
from typing import Any

import numpy as np
from PIL import Image

import detexplain as dx


def five_boxes(source: str, image: str) -> float:
    model = dx.load_model(source)
    model.detect(image)
    start = time.perf_counter()
    dx.explain(model, image, top=5)
    return time.perf_counter() - start


def host_path_sparse(source: str, image: str) -> float:
    return host_path(source, image, least=0.05)


def host_path(source: str, image: str, least: float = 0) -> float:
    """For one pass, around a module that costs nothing: it returns YOLOv8n's stored output.

    Scores under `least` are set to 0.
    """
    import onnxruntime
    import torch

    real: Any = dx.load_model(source)
    tensor = real.tensor(real.prepare(np.asarray(Image.open(image))).pixels[None])
    [stored] = onnxruntime.InferenceSession(source).run(None, {"images": tensor})
    stored[:, 4:] *= stored[:, 4:] >= least

    class Free(torch.nn.Module):
        def forward(self, images: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(stored).expand(len(images), -1, -1)

    torch.set_num_threads(1)
    model, times = dx.load_model(Free(), layout="yolov8", size=640, names=real.labels), []
    for _ in range(5):
        start = time.perf_counter()
        [explanation] = dx.explain(model, image, top=1, method="hsic")
        times.append((time.perf_counter() - start) / explanation.passes)
    return float(np.median(times))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(globals()[sys.argv[1]](*sys.argv[2:]))
