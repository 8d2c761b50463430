"""Any table detector on sliding windows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from sklearn.base import clone

from xpod._typing import Array, Seed
from xpod.algorithms.series.period import choose_window
from xpod.algorithms.series.windows import check_length, covering_means, window_blocks, windows_of
from xpod.backends import HOST, backend_for, to_host
from xpod.config import get_config
from xpod.data.rows import Rows
from xpod.detectors.base import TableDetector
from xpod.detectors.pca import PCADetector
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.thresholds import scores_only
from xpod.savable import require, saved_as
from xpod.timeseries.base import SeriesDetector


@saved_as("series.windows")
class WindowModel(NamedTuple):
    """A table detector that has been fitted on windows."""

    detector: Any
    window: int

    @classmethod
    def fit(cls, detector: Any, window: int, values: Array) -> tuple["WindowModel", Array]:
        """Fit `detector` itself, and return the model and the score of each step."""
        check_length(values, window + 1, f"A fit with a window of {window}")
        with scores_only():
            detector.fit(_all_windows(detector, values, window))
        if not hasattr(detector, "decision_scores_"):
            raise TypeError(
                f"{type(detector).__name__} has no decision_scores_. Windowed takes a detector "
                "with PyOD's contract, in which a higher score is more anomalous."
            )
        return cls(detector, window), _by_step(detector.decision_scores_, window)

    def score(self, values: Array, executor: Executor) -> Array:
        """Return the score of each step."""
        check_length(values, self.window, f"A window of {self.window}")
        score = self.detector.decision_function
        if not isinstance(self.detector, TableDetector):
            values = to_host(values)
        elif backend_for(values) is HOST:
            return _by_step(score(windows_of(values, self.window)), self.window)
        parts = list(map(score, window_blocks(values, self.window)))
        return _by_step(backend_for(values).xp.concat(parts), self.window)

    def check_for(self, n_channels: int) -> None:
        require(isinstance(self.detector, TableDetector), "the windows' detector is missing")
        width = check_count("window", self.window) * n_channels
        require(self.detector.n_features_in_ == width, "the window does not fit its detector")


def _all_windows(detector: Any, values: Array, window: int) -> Any:
    """Return the windows as rows. A device has no view of them, so it gets a copy if that fits."""
    home = backend_for(values)
    if home is HOST or not isinstance(detector, TableDetector):
        return windows_of(to_host(values), window)
    if 8 * window * values.shape[0] * values.shape[1] > get_config().max_model_memory * 2**20:
        return Rows(windows_of(to_host(values), window), home)  # sent there block by block
    return home.xp.concat(list(window_blocks(values, window)))


def _by_step(scores: Any, window: int) -> Array:
    xp = backend_for(scores).xp
    scores = xp.asarray(scores)
    if not xp.all(xp.isfinite(scores)):
        raise ValueError("The detector gave a window a score that is not finite.")
    return covering_means(scores, window)


@saved_as("series.windowed")
@dataclass(eq=False, repr=False)
class Windowed(SeriesDetector):
    """A table detector on sliding windows; a step gets the mean of the windows that cover it.

    A window is one row of ``window * n_channels`` values, in the series' own units. The rows
    are a view of the series, which xpod's detectors read block by block. `xpod.KNNDetector`
    and `xpod.LOFDetector` keep the rows that they search: give them ``max_samples`` on a
    long series, and ``standardize=True`` if the channels have different units.

    Parameters
    ----------
    detector : detector with PyOD's contract or None, default None
        It is cloned, and keeps its own ``backend``, ``n_jobs`` and ``verbose``.
        None: `xpod.PCADetector`.
    window : int or "auto", default "auto"
        Steps in a window. "auto": the period of the series, or 100 if it has none.
    contamination : float in (0, 0.5] or a PyThresh object, default 0.1
        The share of training steps to flag.
    random_state : int, numpy.random.Generator or None, default None
        If given, it replaces the detector's own seed.

    Attributes
    ----------
    window_ : int
        The window in use.
    detector_ : detector
        The fitted clone.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> from xpod.timeseries import Windowed
    >>> x = np.sin(np.arange(2000) * np.pi / 20) + np.random.default_rng(0).normal(0, 0.1, 2000)
    >>> x[1200:1240] = 0
    >>> detector = Windowed(xpod.LOFDetector()).fit(x)
    >>> start, end, score = detector.intervals()[0]
    >>> detector.window_, start <= 1200 < end
    (40, True)
    """

    detector: Any = None
    window: int | str = "auto"
    _: KW_ONLY
    contamination: Any = 0.1
    random_state: Seed = None

    _record = WindowModel

    @property
    def window_(self) -> int:
        return int(self.model_.window)

    @property
    def detector_(self) -> Any:
        return self.model_.detector

    def _fit_steps(self, values: Array, executor: Executor) -> tuple[WindowModel, Array]:
        given = PCADetector() if self.detector is None else self.detector
        is_detector = hasattr(given, "decision_function") and not isinstance(given, type)
        if not is_detector or isinstance(given, SeriesDetector):
            raise TypeError(
                f"detector must be a table detector, such as xpod.LOFDetector(), got {given!r}."
            )
        detector = clone(given)
        if self.random_state is not None and "random_state" in detector.get_params():
            detector.set_params(random_state=self.random_state)
        return WindowModel.fit(detector, choose_window(self.window, values), values)
