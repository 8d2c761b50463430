"""The autoencoder estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from xpod._typing import Array, Seed
from xpod.algorithms.sampling import generator
from xpod.algorithms.series.forecasts import held_out
from xpod.algorithms.series.networks import Autoencoder
from xpod.algorithms.series.period import choose_window
from xpod.algorithms.series.units import Units, fit_units
from xpod.algorithms.series.windows import check_length, covering_means, on_backend, score_windows
from xpod.backends import backend_for
from xpod.engine.checks import check_count, check_model_size
from xpod.engine.executor import Executor
from xpod.savable import require, saved_as
from xpod.timeseries.base import SeriesDetector
from xpod.timeseries.training import check_amount, train

_BATCH_SIZE = 64
_TRAINING_ROWS = 4096  # of a window's width: an epoch of batches, with their noise


@saved_as("series.reconstruction")
class ReconstructionModel(NamedTuple):
    """An autoencoder of windows."""

    units: Units
    window: int
    network: Autoencoder

    def score(self, values: Array, executor: Executor) -> Array:
        """Return the mean error of the windows that cover each step."""
        check_length(values, self.window, f"A window of {self.window}")
        z = on_backend(self.units.of(values), executor)
        return covering_means(score_windows(self.network, z, self.window, executor), self.window)

    def check_for(self, n_channels: int) -> None:
        require(isinstance(self.network, Autoencoder), "the network is missing")
        self.units.check_for(n_channels)
        self.network.check_for(check_count("window", self.window) * n_channels)


def _errors(network: Autoencoder, noisy: Array, clean: Array, counts: Array) -> tuple[Array, Array]:
    errors = clean - network.rebuilt(noisy)
    return backend_for(errors).xp.reshape(errors, (*counts.shape, -1)), counts[..., None]


@saved_as("series.autoencoder")
@dataclass(eq=False, repr=False)
class AutoencoderDetector(SeriesDetector):
    """A denoising autoencoder: a window is odd if it cannot be rebuilt from a short code.

    The network learns to restore standardised windows from noisy copies, through two tanh
    layers and a narrow code. A window's score is the root mean square of its error, and a
    step gets the mean of the windows that cover it. It suits series with recurring shapes.

    A fit needs the ``timeseries`` extra, and trains on JAX's default device. Scoring needs
    NumPy alone.

    Parameters
    ----------
    window : int or "auto", default "auto"
        Steps in a window. "auto": the period of the series, or 100 if it has none.
    hidden_size : int, default 64
        The width of the layers on each side of the code.
    code_size : int, default 8
        The width of the code. It is held to half that of a window.
    noise : float, default 0.2
        The deviation of the training noise, relative to that of the channel.
    max_epochs : int, default 100
        An epoch is 32 batches of 64 sampled windows, whatever the length of the series.
    patience : int, default 5
        Stop after this many epochs without a gain on the held-out fifth of the steps.
    learning_rate : float, default 0.003
        Adam's step size.
    contamination, random_state, backend, n_jobs, verbose
        See `SeriesDetector`.

    Attributes
    ----------
    window_ : int
        The window in use.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import AutoencoderDetector
    >>> x = np.sin(np.arange(2000) * np.pi / 20)
    >>> x[1200:1240] = np.sin(np.arange(40) * np.pi / 5)
    >>> detector = AutoencoderDetector(max_epochs=5, random_state=0).fit(x)
    >>> 1200 <= int(detector.decision_scores_.argmax()) < 1240
    True
    """

    window: int | str = "auto"
    _: KW_ONLY
    hidden_size: int = 64
    code_size: int = 8
    noise: float = 0.2
    max_epochs: int = 100
    patience: int = 5
    learning_rate: float = 0.003
    contamination: Any = 0.1
    random_state: Seed = None
    backend: str | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _record = ReconstructionModel

    @property
    def window_(self) -> int:
        return int(self.model_.window)

    def _fit_steps(self, values: Array, executor: Executor) -> tuple[Any, Array]:
        window = choose_window(self.window, values)
        check_length(values, window + 1, f"A fit with a window of {window}")
        width, hidden = window * values.shape[1], check_count("hidden_size", self.hidden_size)
        code = min(check_count("code_size", self.code_size), max(1, width // 2))
        noise = check_amount("noise", self.noise, may_be_zero=True)
        check_model_size(
            (width + hidden) * _TRAINING_ROWS + 4 * hidden * (width + code), "window or hidden_size"
        )
        rng, units = generator(self.random_state), fit_units(values)
        network = train(
            self,
            Autoencoder.drawn(rng, width, hidden, code),
            _errors,
            units.of(values),
            held_out(values.shape[0]),
            window=window,
            batch_size=_BATCH_SIZE,
            noise=noise,
            rng=rng,
        )
        model = ReconstructionModel(units, window, network)
        return model, model.score(values, executor)
