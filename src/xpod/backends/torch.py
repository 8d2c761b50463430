"""PyTorch on one device. It has no fused forms of its own, and borrows NumPy's or CuPy's."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any, Self

import array_api_compat.torch as standard
import numpy as np
import torch

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT32, Backend, Forward
from xpod.backends.lending import cupy_beside
from xpod.backends.numpy import HOST
from xpod.config import get_config


class _Namespace:
    """PyTorch as the Array API has it, with gathers that take any kind of integer."""

    def __getattr__(self, name: str) -> Any:
        return getattr(standard, name)

    def take_along_axis(self, array: Array, indices: Array, *, axis: int = -1) -> Array:
        return standard.take_along_axis(array, indices.long(), axis=axis)


_XP = _Namespace()


class TorchBackend(Backend):
    """PyTorch on one device."""

    name = "torch"

    @classmethod
    def holding(cls, array: Array) -> Self:
        return _on(array.device)  # type: ignore[return-value]

    @classmethod
    def current(cls) -> Self:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return cls.holding(torch.empty(0, device=accelerator))

    def devices(self) -> list[str]:
        cards = [*map(torch.cuda.get_device_name, range(torch.cuda.device_count()))]
        return cards or [str(self.device)]

    def active(self) -> AbstractContextManager[Any]:
        stack = ExitStack()
        if self.device.type == "cuda":
            stack.enter_context(torch.cuda.device(self.device))
        return stack

    def synchronize(self) -> None:
        if self.is_accelerator:
            torch.accelerator.current_stream(self.device).synchronize()

    @property
    def is_accelerator(self) -> bool:
        return bool(self.device.type != "cpu")

    @property
    def index_dtype(self) -> DType:
        return torch.int64

    @property
    def scratch_bytes(self) -> int:
        config = get_config()
        return config.gpu_working_bytes if self.is_accelerator else config.working_bytes // 8

    @property
    def lender(self) -> Backend | None:
        if not self.is_accelerator:
            return HOST if HOST.is_fused else None
        is_cuda = self.device.type == "cuda" and torch.version.hip is None
        return cupy_beside(self, self.device.index) if is_cuda and get_config().fused else None

    @contextmanager
    def lent(self, array: Array) -> Iterator[Array]:
        from xpod.backends.cupy import borrowed, on_stream

        with self.active(), on_stream(self.device.index, torch.cuda.current_stream().cuda_stream):
            yield borrowed(array.detach())

    def adopt(self, array: Array) -> Array:
        return torch.from_dlpack(array).clone()  # in memory that PyTorch's streams keep track of

    def is_half(self, array: Array) -> bool:
        return bool(array.is_floating_point() and array.itemsize < FLOAT32.itemsize)

    def from_host(self, array: HostArray) -> Array:
        with torch.inference_mode(False):  # a model is kept, and may later serve a gradient
            return torch.from_numpy(np.array(self._narrowed(array), order="C")).to(self.device)

    def to_host(self, array: Array) -> HostArray:
        return self.widened(array).numpy(force=True)  # type: ignore[no-any-return]

    def host_view(self, array: Array) -> HostArray | None:
        return None if self.is_accelerator or self.is_half(array) else self.to_host(array)

    def take(self, array: Array, indices: Array) -> Array:
        return torch.index_select(array, 0, indices)

    def detach(self, array: Array) -> Array:
        return array.detach()

    def needs_gradient(self, array: Array) -> bool:
        return bool(array.requires_grad and torch.is_grad_enabled())

    def with_gradient(self, X: Array, forward: Callable[[Array], Forward]) -> Array:
        return _Scores.apply(X, forward)[0]

    def matmul(self, left: Array, right: Array) -> Array:
        settings = torch.backends.cuda if self.is_accelerator else torch.backends.mkldnn
        # The process's setting may round to TF32 or bfloat16, and other threads rely on it.
        if settings.matmul.fp32_precision in ("tf32", "bf16") and left.dtype == torch.float32:
            wide = getattr(torch, self.widest_float.name)
            return self._product(left.to(wide), right.to(wide)).float()
        return self._product(left, right)

    def _product(self, left: Array, right: Array) -> Array:
        with torch.autocast(self.device.type, enabled=False):
            return left @ right

    def smallest(self, values: Array, k: int) -> Array:
        return torch.argsort(values, dim=1, stable=True)[:, :k]

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        return torch.searchsorted(table.contiguous(), values.contiguous(), side=side)

    def erf(self, values: Array) -> Array:
        return torch.erf(values)

    def bits(self, values: Array) -> Array:
        return values.contiguous().view(torch.int32)


@cache
def _on(device: Any) -> TorchBackend:
    return TorchBackend(_XP, device)


class _Scores(torch.autograd.Function):  # type: ignore[misc]
    """Scores from the fused form, whose gradient is that of the Array API form.

    That form runs in the backward pass alone, a block at a time, so a graph holds only the rows.
    """

    @staticmethod
    def forward(X: Array, forward: Callable[[Array], Forward]) -> tuple[Any, ...]:
        return tuple(forward(X.detach()))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        _, context.score, context.block_rows = output
        context.save_for_backward(inputs[0])

    @staticmethod
    def backward(context: Any, weights: Array, *_: None) -> tuple[Array, None]:
        (X,), size = context.saved_tensors, context.block_rows
        if len(X) == 0:
            return torch.zeros_like(X), None
        parts = []
        for block, own in zip(X.split(size), weights.split(size), strict=True):
            with torch.autocast(X.device.type, enabled=False):
                scores, pull_back = torch.func.vjp(context.score, block)
                parts.extend(pull_back(own.to(scores.dtype)))
        return torch.cat(parts), None


BACKEND_CLASS = TorchBackend
