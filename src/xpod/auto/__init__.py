"""From a raw table to ranked, explained anomalies."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the commands need no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
