"""The LSTM estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.algorithms.series.forecasts import held_out
from xpod.algorithms.series.networks import LSTM, LSTMForecaster
from xpod.algorithms.series.period import choose_window, given_window
from xpod.algorithms.series.windows import check_length
from xpod.engine.checks import check_count, check_model_size
from xpod.savable import saved_as
from xpod.timeseries.forecasting import ForecastDetector
from xpod.timeseries.training import train

_BATCH_SIZE = 8
_LONGEST_AUTO = 64
_TRAINING_ROWS = 512  # of a run's values and states: an epoch of batches, and one's gradient


def _errors(network: LSTM, noisy: Array, clean: Array, counts: Array) -> tuple[Array, Array]:
    return network.errors(clean), counts[:, 1:, None]


@saved_as("series.lstm")
@dataclass(eq=False, repr=False)
class LSTMDetector(ForecastDetector):
    """An LSTM forecaster: a step is odd if the network did not see it coming.

    The score is the Mahalanobis distance of the one-step error, under a Gaussian fitted to
    the errors on a held-out fifth of the steps. It marks where something starts and ends,
    and soon adapts to a new level. The first `window` steps get the median score.

    A fit needs the ``timeseries`` extra, and trains on JAX's default device. Scoring needs
    NumPy alone.

    Parameters
    ----------
    window : int or "auto", default "auto"
        The network has read between one and two windows when it forecasts a step.
        "auto": the period of the series, up to 64.
    hidden_size : int, default 32
        The size of the state.
    smoothing : int, default 1
        Score the root mean square over windows of this many steps, for lasting anomalies.
    max_epochs : int, default 50
        An epoch is 32 batches of 8 sampled runs, whatever the length of the series.
    patience : int, default 3
        Stop after this many epochs without a gain on the held-out steps.
    learning_rate : float, default 0.01
        Adam's step size.
    contamination, random_state, backend, n_jobs, verbose
        See `SeriesDetector`.

    Attributes
    ----------
    window_ : int
        The window in use.

    References
    ----------
    P. Malhotra, L. Vig, G. Shroff and P. Agarwal, "Long Short Term Memory Networks for
    Anomaly Detection in Time Series", ESANN 2015.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import LSTMDetector
    >>> x = np.sin(np.arange(2000) * np.pi / 10) + np.random.default_rng(0).normal(0, 0.1, 2000)
    >>> x[1215] = 1  # an ordinary value, at the wrong moment
    >>> int(LSTMDetector(max_epochs=5, random_state=0).fit(x).decision_scores_.argmax())
    1215
    """

    window: int | str = "auto"
    _: KW_ONLY
    hidden_size: int = 32
    smoothing: int = 1
    max_epochs: int = 50
    patience: int = 3
    learning_rate: float = 0.01
    contamination: Any = 0.1
    random_state: Seed = None
    backend: str | None = None
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def window_(self) -> int:
        return int(self.model_.forecaster.context)

    def _fit_forecaster(self, z: Array) -> tuple[LSTMForecaster, HostArray]:
        window = given_window(self.window) or min(choose_window("auto", z), _LONGEST_AUTO)
        check_length(z, 2 * window + 1, f"A fit with a window of {window}")
        channels, hidden = z.shape[1], check_count("hidden_size", self.hidden_size)
        size = (channels + hidden) * (window * _TRAINING_ROWS + 8 * hidden)
        check_model_size(size, "window or hidden_size")
        rng, is_unseen = generator(self.random_state), held_out(z.shape[0], window)
        network = train(
            self,
            LSTM.drawn(rng, channels, hidden),
            _errors,
            z,
            is_unseen,
            window=2 * window,
            batch_size=_BATCH_SIZE,
            noise=0,
            rng=rng,
        )
        return LSTMForecaster(network, window), is_unseen
