"""Run the very CUDA kernel functions on the CPU, in tiny blocks, and catch their races."""

import importlib
import pkgutil
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np

WARP = 4
# Smaller sizes, so that small cases fill several blocks, chunks and parts.
SIZES = {
    "language": {"WARP": WARP, "_THREADS": 2 * WARP},
    "tiles": {
        "_THREADS": (16, 8, 4),
        "_USUAL_THREADS": 4,
        "_SHARED_BYTES": 3072,
        "_TILE_BYTES": 1024,
        "_STAGED_BYTES": 128,
    },
    "checking": {"_GIVEN_ROWS": 2, "_MADE_UP_ROWS": 3, "CHECKED_ENTRIES": 10},
    "sifting": {"_CHUNK": 3 * WARP},
    "trees": {"_MOST_STAGED": 2, "_IN_STEP": 2},
    "scanning": {"_STEP": 2, "_SLACK": 1},
    "neighbours": {"_MANY_ROWS": 30, "_BUSY_WARPS": 30, "_FEWEST_POINTS": 8},
}
_thread = threading.local()


class Memory:
    """Flat memory that refuses an address outside it, an unset value and a race."""

    def __init__(self, array, *, is_shared):
        assert array.ndim == 1
        self.array, self.is_shared = array, is_shared
        self.is_set = np.full(len(array), not is_shared)
        self._readers, self._writers = {}, {}

    def _visit(self, at, visitors):
        assert 0 <= at < len(self.array)
        # Only a barrier orders two threads, and only in shared memory.
        cell = at, _thread.barriers * self.is_shared
        visitors.setdefault(cell, set()).add(_thread.name)
        if cell in self._writers:
            assert self._writers[cell] | self._readers.get(cell, set()) == {_thread.name}, "a race"

    def __getitem__(self, at):
        self._visit(at, self._readers)
        assert self.is_set[at]
        return self.array[at]

    def __setitem__(self, at, value):
        self._visit(at, self._writers)
        self.array[at], self.is_set[at] = value, True


class Jit:
    """The part of cupyx.jit that the kernels use."""

    threadIdx = property(lambda _: SimpleNamespace(x=np.uint32(_thread.name[1])))

    def __init__(self):
        self.launches = Counter()

    def rawkernel(self, *, device):
        return lambda function: function if device else self._launcher(function)

    def _launcher(self, function):
        @np.errstate(all="ignore")
        def run(name, given):
            _thread.name, _thread.barriers, _thread.declared = name, 0, 0
            try:
                function(*given)
            except threading.BrokenBarrierError:
                if not self._has_failed:
                    raise
            except BaseException:
                self._has_failed = True
                for barrier in (self._block, *self._warps):
                    barrier.abort()
                raise

        def launch(grid, block, arguments):
            self.launches[function.__name__] += 1
            (count,), self._has_failed = block, False
            self.blockDim, self._offered = SimpleNamespace(x=np.uint32(count)), {}
            self._block = threading.Barrier(count, timeout=60)
            self._warps = [threading.Barrier(WARP, timeout=60) for _ in range(count // WARP)]
            given = [Memory(a, is_shared=False) if np.ndim(a) else a for a in arguments]
            with ThreadPoolExecutor(count) as pool:
                for number in range(grid[0]):
                    self.blockIdx, self._shared = SimpleNamespace(x=np.uint32(number)), {}
                    list(pool.map(run, [(number, at) for at in range(count)], [given] * count))

        return launch

    def shared_memory(self, dtype, size, alignment=None):
        _thread.declared += 1
        memory = Memory(np.empty(size, dtype), is_shared=True)
        return self._shared.setdefault(_thread.declared, memory)

    def syncthreads(self):
        self._block.wait()
        _thread.barriers += 1

    def shfl_sync(self, mask, value, lane):
        warp, own = divmod(_thread.name[1], WARP)
        self._offered[warp, own] = value
        self._warps[warp].wait()
        value = self._offered[warp, lane]
        self._warps[warp].wait()
        return value

    def shfl_xor_sync(self, mask, value, bits):
        return self.shfl_sync(mask, value, _thread.name[1] % WARP ^ bits)

    def range(self, *ends, unroll):
        return range(*ends)


def simulated_kernels():
    """Import a second copy of xpod.kernels.cuda on the simulator, as xpod.kernels.simulated."""
    jit, kernels, modules = Jit(), importlib.import_module("xpod.kernels"), {}
    for found in pkgutil.iter_modules(kernels.__path__):
        importlib.import_module(f"xpod.kernels.{found.name}")
    names = [found.name for found in pkgutil.iter_modules(kernels.cuda.__path__)]
    stand_ins = {"cupy": np, "cupyx": SimpleNamespace(jit=jit)}
    with mock.patch.dict(sys.modules, stand_ins), mock.patch.dict(vars(kernels)):
        for name in [name for name in sys.modules if name.startswith("xpod.kernels.cuda")]:
            del sys.modules[name]
        for name in (*SIZES, *names):
            modules[name] = importlib.import_module(f"xpod.kernels.cuda.{name}")
            vars(modules[name]).update(SIZES.get(name, {}))
    sys.modules["xpod.kernels.simulated"] = kernels
    sys.modules.update({f"xpod.kernels.simulated.{name}": form for name, form in modules.items()})
    return SimpleNamespace(jit=jit, **modules)
