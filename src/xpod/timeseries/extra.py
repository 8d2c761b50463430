"""The libraries that only a fit needs."""

import importlib


def need(detector: object, *packages: str) -> None:
    """Import `packages`, or say how to install them."""
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise ImportError(
                f"Fitting {type(detector).__name__} needs the {package} package, which cannot be "
                'imported. In xpod\'s folder, run: pip install ".[timeseries]"'
            ) from error
