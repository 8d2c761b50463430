"""Host rows on their way to a card, with CuPy's calls replaced by ones that keep watch."""

import sys
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import xpod
from tests.libraries import has_gpu
from xpod.backends.base import FLOAT32
from xpod.engine.runners.base import HostBlocks
from xpod.kernels.ensembles import Cost

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CuPy is tested on Linux")
current = threading.local()


class Lane:
    in_use = False

    def __enter__(self):
        assert not self.in_use
        self.in_use, current.lane = True, self

    def __exit__(self, *_):
        self.in_use, current.lane = False, None


class OnCard:
    """Copies when it is read, as late as a card might."""

    def __init__(self, shape, dtype):
        self.layout, self.lane = (shape, dtype), current.lane

    def set(self, pinned, stream):
        assert stream is self.lane
        assert (pinned.shape, pinned.dtype) == self.layout
        assert pinned.flags.c_contiguous
        self.pinned = pinned


def test_lanes_overlap_and_share_no_buffer(rng, monkeypatch):
    from xpod.engine.runners import cupy as module

    both_running = threading.Barrier(2, timeout=30)

    def score(X):
        both_running.wait()
        assert X.lane is current.lane
        return X.pinned.sum(axis=1)

    pinning = SimpleNamespace(empty_pinned=np.empty, empty_like_pinned=np.empty_like)
    monkeypatch.setattr(module, "cupy", SimpleNamespace(empty=OnCard, asnumpy=np.positive))
    monkeypatch.setattr(module, "cupyx", pinning)
    monkeypatch.setattr(module, "_streams", lambda number: [Lane(), Lane()])
    monkeypatch.setattr(module, "_LANE_BYTES", 100 * 3 * 4)
    X, scores = np.asfortranarray(rng.integers(99, size=(555, 3))), np.zeros(555)

    def write(start, block):
        scores[start : start + len(block)] = block

    blocks = HostBlocks(X.shape, lambda start, stop: X[start:stop], write, FLOAT32, 2)
    backend = SimpleNamespace(
        device=SimpleNamespace(id=0), active=nullcontext, is_fused=True, scratch_bytes=2**20
    )
    module.CupyRunner(backend).score_blocks(
        SimpleNamespace(cost=Cost(1, 1, 1, has_cuda_form=True), score=score), blocks
    )
    np.testing.assert_array_equal(scores, X.sum(axis=1))


@pytest.mark.skipif(has_gpu(), reason="there is a card")
def test_without_a_card_cupy_is_an_error_and_auto_is_the_cpu(rng):
    X = rng.normal(size=(50, 2))
    with pytest.raises(RuntimeError, match="no usable GPU"):
        xpod.LeSiNNDetector(backend="cupy").fit(X)
    assert xpod.LeSiNNDetector(backend="auto").fit(X).labels_.sum() == 5
