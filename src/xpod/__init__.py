"""Fast anomaly detection on NumPy, CuPy and JAX, with PyOD's contract."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. They load on first use, so that
# xpod.functional and the command line do not wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("pyod")  # so that ``from xpod import *`` works without PyOD
