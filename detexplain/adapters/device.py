"""Keeps masking and scoring on the network's device, so that little data crosses to the host."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from detexplain.adapters.batching import Batches
from detexplain.core.backend import Backend, Tensor
from detexplain.core.detections import MIN_OBJECTNESS, Proposals


@dataclass
class Device:
    """A network together with the backend that holds its tensors, usually on a GPU."""

    backend: Backend
    forward: Callable[[Tensor], Proposals]  # maps pixels in 0-255 to all proposals of the batch
    batches: Batches

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        """Run the network on prepared pixels, and return each image's proposals on the host."""

        def work(part: range) -> list[Proposals]:
            proposals = self.forward(self.backend.send(batch[part.start : part.stop]))
            return self.fetch(proposals, proposals.objectness, MIN_OBJECTNESS)

        return list(chain.from_iterable(self.batches.run(len(batch), work)))

    def fetch(self, proposals: Proposals, strength: Tensor, floor: float) -> list[Proposals]:
        """Copy to the host each image's proposals whose `strength` is at least `floor`.

        Proposals with a strength of NaN are kept, so that they can be reported.
        """
        xp = self.backend
        weak = xp.cast(strength < floor, "float32")
        most = int(xp.fetch(xp.sum(1 - weak, axis=1)).max())
        # The row count is rounded up to a power of two, since some backends compile each shape.
        rows = xp.argsort(weak, axis=1)[:, : 1 << max(most - 1, 0).bit_length()]

        def taken(values: Tensor) -> np.ndarray:
            indices = rows if len(values.shape) == 2 else rows[:, :, None]
            return xp.fetch(xp.take_along_axis(values, indices, axis=1))

        batch = proposals.map(taken)
        order = xp.fetch(rows)
        dropped = taken(weak)
        kept = (np.flatnonzero(flags == 0) for flags in dropped)
        # Restore the network's own order, because it settles ties between equal scores.
        return [batch[i][rows[np.argsort(order[i, rows])]] for i, rows in enumerate(kept)]
