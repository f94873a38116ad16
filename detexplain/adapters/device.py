"""A network beside which images are masked and scored, so that little crosses to the host."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from detexplain.adapters.batching import Batches
from detexplain.core.backend import Backend, Tensor
from detexplain.core.detections import MIN_OBJECTNESS, Proposals


@dataclass
class Device:
    backend: Backend
    forward: Callable[[Tensor], Proposals]  # from pixels in 0-255 to every row, with a batch axis
    batches: Batches

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        def work(part: range) -> list[Proposals]:
            proposals = self.forward(self.backend.send(batch[part.start : part.stop]))
            return self.fetch(proposals, proposals.objectness, MIN_OBJECTNESS)

        return list(chain.from_iterable(self.batches.run(len(batch), work)))

    def fetch(self, proposals: Proposals, strength: Tensor, floor: float) -> list[Proposals]:
        """Each image's proposals whose `strength` reaches `floor`. NaN stays, to be reported."""
        xp = self.backend
        weak = xp.cast(strength < floor, "float32")
        most = int(xp.fetch(xp.sum(1 - weak, axis=1)).max())
        # Rounded up to a power of two, since some backends compile each shape anew.
        rows = xp.argsort(weak, axis=1)[:, : 1 << max(most - 1, 0).bit_length()]

        def taken(values: Tensor) -> np.ndarray:
            indices = rows if len(values.shape) == 2 else rows[:, :, None]
            return xp.fetch(xp.take_along_axis(values, indices, axis=1))

        batch, order, dropped = proposals.map(taken), xp.fetch(rows), taken(weak)
        kept = (np.flatnonzero(flags == 0) for flags in dropped)
        # In the network's own order, which settles ties.
        return [batch[i][rows[np.argsort(order[i, rows])]] for i, rows in enumerate(kept)]
