"""Watch what a block of code asks of the card: the `card` fixture.

    def test_scores_stay_on_the_card(card, rng):
        X = card(rng.normal(size=(50_000, 4)))
        detector = xpod.LeSiNNDetector().fit(X)
        traffic = card.traffic(lambda: detector.decision_function(X))
        assert "sum_nearest_points" in traffic.kernels
        assert traffic.bytes_to_host < 100

To show that only samples and scalars leave the card, compare the bytes at two row counts.
Without a card, such a test runs under ``pytest -p mockcard``, which stands in for one.
"""

import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

from tests.libraries import Library


@dataclass
class Traffic:
    result: object = None  # of the call
    kernels: Counter = field(default_factory=Counter)  # launches of xpod's own, by name
    bytes_to_host: int = 0
    bytes_to_card: int = 0
    # Only the stand-in counts these. On a real card they stay 0, so assert upper limits.
    launches: int = 0
    waits: int = 0
    copies_to_host: int = 0
    copies_to_card: int = 0


class Card(Library):
    """CuPy with the fused kernels."""

    @property
    def is_stand_in(self):
        """Whether kernels run on the CPU, so that a test must keep its tables small."""
        return "mockcard" in sys.modules

    def traffic(self, call, *, warm=True):
        """Return the traffic of `call()`. With `warm`, a first call uploads and checks kernels."""
        if warm:
            call()
        traffic = Traffic()
        counts = np.ctypeslib.as_array(sys.modules["mockcard"].counts) if self.is_stand_in else None
        with ExitStack() as stack:
            for owner, name, watcher in _watchers(self.namespace, traffic, counts):
                stack.enter_context(mock.patch.object(owner, name, watcher(getattr(owner, name))))
            before = np.copy(counts)
            traffic.result = call()
        if self.is_stand_in:
            spent = (counts - before).tolist()
            traffic.launches, traffic.waits, traffic.copies_to_host, traffic.copies_to_card = spent
        return traffic


def _watchers(cupy, traffic, counts):
    """Yield each function to watch, and what wraps it."""
    from cupyx.jit._interface import _JitRawKernel

    def noting(note):
        def watcher(function):
            def watched(*arguments, **options):
                result = function(*arguments, **options)
                note(result, *arguments)
                return result

            return watched

        return watcher

    def launched(_, kernel, *__):
        traffic.kernels[kernel._func.__name__] += 1

    def downloaded(result, *_):  # float(), bool() and asnumpy() all end in ndarray.get
        traffic.bytes_to_host += result.nbytes

    def made(result, source, *_):
        traffic.bytes_to_card += result.nbytes * isinstance(source, np.ndarray | list | tuple)

    def filled(_, target, *__):
        traffic.bytes_to_card += target.nbytes

    def as_one_launch(_):
        get, asarray = unwatched

        def multiply(left, right):  # as the stand-in does, on the host
            with np.errstate(all="ignore"):
                product = asarray(get(left) @ get(right))
            counts[:] += [1, -2, -2, -1]
            return product

        return multiply

    unwatched = cupy.ndarray.get, cupy.asarray
    yield _JitRawKernel, "__call__", noting(launched)
    yield cupy.ndarray, "get", noting(downloaded)
    yield cupy.ndarray, "set", noting(filled)
    yield cupy, "asarray", noting(made)
    yield cupy, "array", noting(made)
    if counts is not None:
        yield cupy.ndarray, "__matmul__", as_one_launch
