"""Run the very CUDA kernel functions on the CPU, one thread after another."""

import importlib
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

FORMS = ("trees", "cells", "nearest", "neighbours")


class Memory:
    """Flat memory that refuses any address outside it, and the reading of what is unset."""

    def __init__(self, array, *, is_set=True):
        assert array.ndim == 1
        self.array, self.is_set = array, np.full(len(array), is_set)

    def __getitem__(self, at):
        assert 0 <= at < len(self.array)
        assert self.is_set[at]
        return self.array[at]

    def __setitem__(self, at, value):
        assert 0 <= at < len(self.array)
        self.array[at], self.is_set[at] = value, True


class Jit:
    """The part of cupyx.jit that the kernels use."""

    launches = 0

    def rawkernel(self, *, device):
        return lambda function: function if device else self._launcher(function)

    def _launcher(self, function):
        def launch(grid, block, arguments, shared_mem):
            self.launches += 1
            given = [Memory(a) if isinstance(a, np.ndarray) else a for a in arguments]
            for block_number in range(grid[0]):
                self._shared = np.empty(shared_mem, np.uint8)
                for thread in range(block[0]):
                    self.blockIdx = SimpleNamespace(x=np.uint32(block_number))
                    self.threadIdx = SimpleNamespace(x=np.uint32(thread))
                    function(*given)

        return launch

    def shared_memory(self, dtype, size):
        # A thread may read only what it wrote, so the barriers order nothing.
        return Memory(self._shared.view(dtype), is_set=False)

    def syncthreads(self):
        pass

    def range(self, stop, unroll):
        return range(stop)


def simulated_kernels():
    """Import a second copy of xpod.kernels.cuda on the simulator, as xpod.kernels.simulated."""
    jit, kernels = Jit(), importlib.import_module("xpod.kernels")
    for name in (*FORMS, "steps"):
        importlib.import_module(f"xpod.kernels.{name}")
    stand_ins = {"cupy": np, "cupyx": SimpleNamespace(jit=jit)}
    with mock.patch.dict(sys.modules, stand_ins), mock.patch.dict(vars(kernels)):
        for name in [name for name in sys.modules if name.startswith("xpod.kernels.cuda")]:
            del sys.modules[name]
        names = (*FORMS, "launching")
        modules = {name: importlib.import_module(f"xpod.kernels.cuda.{name}") for name in names}
    modules["launching"]._THREADS, modules["launching"]._SPILLED_THREADS = (16, 8), 8
    modules["launching"]._SHARED_BYTES = 1024
    sys.modules["xpod.kernels.simulated"] = kernels
    sys.modules.update({f"xpod.kernels.simulated.{name}": form for name, form in modules.items()})
    return SimpleNamespace(jit=jit, **modules)
