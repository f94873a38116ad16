"""Implements the array backend in PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from detexplain.core.backend import DeviceBackend, Tensor


class TorchBackend(DeviceBackend):
    """Array operations on one PyTorch device. Only those that differ from NumPy's are defined."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def _library(self) -> Any:
        return torch

    def send(self, array: np.ndarray) -> Tensor:
        # Apple's GPUs have no float64, and PyTorch has few operations on wide unsigned integers.
        kind = {"b": bool, "f": np.float32}.get(array.dtype.kind, np.int32)
        array = np.require(array, np.uint8 if array.dtype == np.uint8 else kind, ("C", "W"))
        # PyTorch refuses a negative stride even on an axis of length 1, which NumPy leaves there.
        return torch.from_numpy(array.reshape(-1).reshape(array.shape)).to(self._device)

    def fetch(self, tensor: Tensor) -> np.ndarray:
        return (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return tensor.to(getattr(torch, dtype))

    def take(self, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
        return tensor[(slice(None),) * (axis % tensor.ndim) + (indices.long(),)]

    def take_along_axis(self, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
        return torch.take_along_dim(tensor, indices, axis)

    def arange(self, count: int, dtype: str) -> Tensor:
        return torch.arange(count, dtype=getattr(torch, dtype), device=self._device)

    def transpose(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        return tensor.permute(*axes).contiguous()

    def flip(self, tensor: Tensor, axis: int) -> Tensor:
        return tensor.flip(axis)

    def pad(self, tensor: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
        return torch.nn.functional.pad(tensor, [side for pair in widths[::-1] for side in pair])

    def max(self, tensor: Tensor, axis: int, keepdims: bool = False) -> Tensor:
        return tensor.amax(axis, keepdims)

    def maximum(self, tensor: Tensor, other: Tensor) -> Tensor:
        return tensor.clamp(min=other)

    def minimum(self, tensor: Tensor, other: Tensor) -> Tensor:
        return tensor.clamp(max=other)
