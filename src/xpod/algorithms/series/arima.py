"""ARIMA (Box and Jenkins): statsmodels estimates it, and two linear filters run it."""

import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import to_host
from xpod.backends.threads import PROCESS_SETTINGS
from xpod.engine.executor import Executor
from xpod.savable import check_floats, check_integers, require, saved_as

Order = tuple[int, int, int]

HIGHEST_ORDER: Order = (32, 2, 16)
_TRIED_AR, _TRIED_MA = (0, 1, 2, 3, 5, 8), (0, 1, 2)
_MOST_STEPS = 5000  # that an estimate reads
_STEPS_PER_TERM = 10
_LEAST_DEVIATION = 1e-6  # of a standardised channel that is not constant
_ROOT_LIMIT = 1 + 1e-6


@saved_as("record.arima_channel")
class Process(NamedTuple):
    """One channel: ``ar(B) ((1 - B) ** d z - mean) = ma(B) error``, where B steps back."""

    ar: HostArray  # (p + 1,) from the term for no lag, which is 1
    ma: HostArray  # (q + 1,) likewise
    differences: HostArray  # () int32
    mean: HostArray  # ()

    @property
    def order(self) -> Order:
        return len(self.ar) - 1, int(self.differences), len(self.ma) - 1

    def errors(self, channel: HostArray) -> HostArray:
        """Return the errors from step p + d on, taking the earlier ones as 0."""
        from scipy.signal import lfilter

        steady = np.diff(channel.astype(np.float64), int(self.differences)) - self.mean
        return lfilter([1.0], self.ma, np.convolve(steady, self.ar, "valid"))  # type: ignore[no-any-return]

    def check(self) -> None:
        check_floats("ar", self.ar, None)
        check_floats("ma", self.ma, None)
        check_floats("mean", self.mean)
        check_integers("differences", self.differences, range(HIGHEST_ORDER[1] + 1))
        require(len(self.ma) <= HIGHEST_ORDER[2] + 1 and self.ma[0] == 1, "ma is malformed")
        require(_is_stable(self.ma), "the moving average cannot be inverted")


@saved_as("record.arima")
class ARIMA(NamedTuple):
    """A process for each channel."""

    processes: list[Process]

    @property
    def context(self) -> int:
        return max(sum(process.order[:2]) for process in self.processes)

    def errors(self, z: Array, executor: Executor) -> HostArray:
        z = to_host(z)  # each error depends on those before it, so a device would not help
        count, pairs = len(z) - self.context, zip(self.processes, z.T, strict=True)
        return np.stack([process.errors(channel)[-count:] for process, channel in pairs], axis=1)

    def check_for(self, n_channels: int) -> None:
        kinds = [type(process) for process in self.processes]
        require(kinds == [Process] * n_channels, "a channel has no process")


def fit_process(channel: HostArray, order: Order | None) -> Process:
    """Return the likeliest process of `order`, or of an order that is chosen by BIC."""
    from statsmodels.tsa.arima.model import ARIMA as Estimator

    channel = _liveliest_end(channel).astype(np.float64)
    # Near a unit root or on a short series statsmodels warns, and still gives its best estimate.
    with PROCESS_SETTINGS, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        p, d, q = order or _choose_order(channel)
        steady = np.diff(channel, d)
        mean, deviation = steady.mean(), steady.std()
        ar, ma = np.eye(1, p + 1)[0], np.eye(1, q + 1)[0]
        if p + q and deviation > _LEAST_DEVIATION:
            estimator = Estimator(
                (steady - mean) / deviation, order=(p, 0, q), trend="n", concentrate_scale=True
            )
            estimate = estimator.fit(cov_type="none", low_memory=True)
            ar, ma = estimate.polynomial_ar, estimate.polynomial_ma
    return Process(ar, ma, np.asarray(d, np.int32), np.asarray(mean))


def _liveliest_end(channel: HostArray) -> HostArray:
    """Return the latest steps, up to the last one at which the channel moved."""
    stop = len(channel) - int(np.argmax(channel[::-1] != channel[-1])) + 1
    return channel[: max(stop, _MOST_STEPS)][-_MOST_STEPS:]


def _choose_order(channel: HostArray) -> Order:
    """Difference while the KPSS test sees a drifting level, then compare quick estimates."""
    from statsmodels.tsa.arima.estimators.hannan_rissanen import hannan_rissanen
    from statsmodels.tsa.stattools import kpss

    d, steady = 0, channel
    while steady.std() > _LEAST_DEVIATION and d < HIGHEST_ORDER[1]:
        if len(steady) < _STEPS_PER_TERM or kpss(steady, nlags="legacy")[1] >= 0.05:
            break
        d, steady = d + 1, np.diff(steady)
    if steady.std() <= _LEAST_DEVIATION:
        return 0, d, 0
    steady = steady - steady.mean()
    compared = max(len(steady) - max(_TRIED_AR), len(steady) // 2)

    def criterion(p: int, q: int) -> float:
        if (p + q) * _STEPS_PER_TERM > compared:
            return math.inf
        try:
            terms, _ = hannan_rissanen(steady, p, q, demean=False, unbiased=False)
        except ValueError:  # too few steps for its long autoregression
            return math.inf
        ar, ma = np.append(1, -terms.ar_params), np.append(1, terms.ma_params)
        if not _is_stable(ma):
            return math.inf
        errors = Process(ar, ma, np.asarray(0), np.asarray(0.0)).errors(steady)[-compared:]
        variance = max(errors.var(), _LEAST_DEVIATION**2)
        return compared * math.log(variance) + (p + q) * math.log(compared)

    p, q = min(itertools.product(_TRIED_AR, _TRIED_MA), key=lambda pair: criterion(*pair))
    return p, d, q


def _is_stable(polynomial: HostArray) -> bool:
    """Whether a filter that divides by it keeps its output bounded."""
    return bool(
        np.isfinite(polynomial).all() and (np.abs(np.roots(polynomial)) < _ROOT_LIMIT).all()
    )
