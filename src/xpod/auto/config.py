"""The settings of the table workflow."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Final

from xpod._typing import Seed
from xpod.backends import BACKEND_NAMES
from xpod.columns.dates import ORDERS
from xpod.columns.numbers import DECIMALS
from xpod.engine.checks import check_choice, check_count, check_flag
from xpod.engine.thresholds import check_share
from xpod.savable import saved_as

DEFAULT_PREPROCESSOR: Final = "default"  # text, which cloning and pickling leave equal to itself


@saved_as("auto.anomaly_config")
@dataclass(frozen=True)
class AnomalyConfig:
    """Which detectors `AnomalyDetector` fits, and how many rows it flags.

    Parameters
    ----------
    mode : {"auto", "single"}, default "auto"
        Fit the default ensemble, or the one detector that is named.
    detector_name : str, default "iforest"
        In single mode, a name in `xpod.registry.DETECTORS`, or else one of PyOD's.
    contamination : float in (0, 0.5], default 0.05
        The share of training rows to flag.
    router : {"xpod", "pyod"}, default "xpod"
        In auto mode, "pyod" averages the detectors of its ADEngine's plan instead.
    backend : {None, "numpy", "cupy", "jax", "auto"}, default None
        Where the detectors compute. None: where their input lives. It is not saved.
    random_state : int, numpy.random.Generator or None, default None
        One seed means one model.
    detector_params : dict, default {}
        In single mode, further parameters of the detector.
    """

    mode: str = "auto"
    detector_name: str = "iforest"
    contamination: float = 0.05
    router: str = "xpod"
    backend: str | None = None
    random_state: Seed = None
    detector_params: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, ("auto", "single"))
        check_choice("router", self.router, ("xpod", "pyod"))
        if self.backend is not None:
            check_choice("backend", self.backend, ("auto", *BACKEND_NAMES))
        if not isinstance(self.detector_name, str):
            raise ValueError(f"detector_name must be a name, got {self.detector_name!r}.")
        if self.mode == "auto" and self.detector_params:
            raise ValueError("detector_params needs mode='single'.")
        if self.mode == "auto" and self.detector_name != type(self).detector_name:
            warnings.warn("detector_name has no effect without mode='single'.", stacklevel=3)
        object.__setattr__(self, "contamination", check_share(self.contamination))

    def _saved_state(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "backend"}


@saved_as("auto.unsupervised_config")
@dataclass(frozen=True)
class UnsupervisedConfig:
    """How a table becomes numbers, and how its 2-D map is made.

    Parameters
    ----------
    max_categories : int, default 20
        The commonest values of a column that get a one-hot feature each, for named detectors
        and the map. All others share one. The default ensemble knows every value.
    ignore_columns : sequence of column names, default ()
        Columns to leave out.
    categorical_columns : sequence of column names, default ()
        Columns to take as categories, whatever they look like.
    numeric_columns : sequence of column names, default ()
        Columns to take as numbers, whatever they look like.
    date_features : bool, default True
        Use dates. False leaves them out.
    sample_rows : int, default 50000
        The most rows that a fit learns from; fewer in a very wide table. All rows are scored.
    embedding_rows : int, default 2000
        The most rows that the axes of the map are learnt from.
    decimal : {None, ".", ","}, default None
        The decimal mark of numbers in text. None: what the cells show.
    dates : {None, "dmy", "mdy", "ymd"}, default None
        The order of day, month and year in text. None: what the cells show.
    missing : sequence of str or numbers, default ()
        Further words or numbers that stand for a gap, such as -999.
    """

    max_categories: int = 20
    ignore_columns: Sequence[Any] = ()
    categorical_columns: Sequence[Any] = ()
    numeric_columns: Sequence[Any] = ()
    date_features: bool = True
    sample_rows: int = 50_000
    embedding_rows: int = 2000
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[Any] = ()

    def __post_init__(self) -> None:
        for name in ("max_categories", "sample_rows", "embedding_rows"):
            check_count(name, getattr(self, name))
        check_flag("date_features", self.date_features)
        for name in ("ignore_columns", "categorical_columns", "numeric_columns"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for name, choices in ("decimal", DECIMALS), ("dates", ORDERS):
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        words = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        object.__setattr__(self, "missing", tuple(map(str, words)))
        named = self.named_columns
        if twice := [name for name in named if named.count(name) > 1]:
            raise ValueError(f"Column {twice[0]!r} is named more than once in the configuration.")

    @property
    def named_columns(self) -> list[Any]:
        return [*self.ignore_columns, *self.categorical_columns, *self.numeric_columns]
