"""New tensors from torch's own allocators, by the call that its compiler uses, if that works."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from interop.frameworks.record import Sizes

Empty = Callable[[Sizes, Sizes, torch.dtype], torch.Tensor]


def _quickest(device: str) -> Empty:
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        private: Any = torch._C
        empty: Empty = getattr(private._dynamo.guards, f"_empty_strided_{device}")  # no dispatch
        probe = empty((0, 2), (1, 3), torch.int16)
        seen = (probe.shape, probe.stride(), probe.dtype, probe.device.type)
        if seen == ((0, 2), (1, 3), torch.int16, device):
            return empty

    def publicly(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return publicly


def on_host() -> Empty:
    return _quickest("cpu")


def on_current_gpu() -> Empty:
    return _quickest("cuda")
