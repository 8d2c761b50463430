"""Settings that hold for a block of code, in the calling thread or task alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Config:
    """The settings in force; `config_context` describes them."""

    fused: bool = True
    working_memory: float = 128
    max_model_memory: float = 4096
    gpu_working_memory: float = 512

    def __post_init__(self) -> None:
        for name in ("working_memory", "max_model_memory", "gpu_working_memory"):
            size = getattr(self, name)
            if not isinstance(size, int | float) or not 0 < size < float("inf"):
                raise ValueError(f"{name} must be a positive number of MiB, got {size!r}.")

    @property
    def working_bytes(self) -> int:
        return int(self.working_memory * 2**20)

    @property
    def gpu_working_bytes(self) -> int:
        return int(self.gpu_working_memory * 2**20)


_config = ContextVar("xpod_config", default=Config())  # noqa: B039 (frozen)


def get_config() -> Config:
    """Return the settings in force."""
    return _config.get()


@contextmanager
def config_context(
    *,
    fused: bool | None = None,
    working_memory: float | None = None,
    max_model_memory: float | None = None,
    gpu_working_memory: float | None = None,
) -> Iterator[None]:
    """Change settings inside a ``with`` block. Those left out keep their value.

    Parameters
    ----------
    fused : bool, initially True
        Use the compiled kernels. False forces the Array API form.
    working_memory : float, initially 128
        MiB for the intermediate arrays of one call, over all its threads.
    max_model_memory : float, initially 4096
        MiB that a model may take. A fit that would pass it is refused before it starts.
    gpu_working_memory : float, initially 512
        The working memory on a card, which small blocks leave idle. If only `working_memory` is
        given, that holds for a card too.

    Examples
    --------
    >>> import xpod
    >>> with xpod.config_context(fused=False):
    ...     xpod.get_config().fused
    False
    """
    given = {
        "fused": fused,
        "working_memory": working_memory,
        "max_model_memory": max_model_memory,
        "gpu_working_memory": working_memory if gpu_working_memory is None else gpu_working_memory,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    token = _config.set(replace(get_config(), **changes))  # type: ignore[arg-type]
    try:
        yield
    finally:
        _config.reset(token)
