"""PyOD's detectors under PyOD's names and conventions, computed by xpod.

Examples
--------
>>> import numpy as np
>>> from xpod.pyod import IForest  # in place of pyod.models.iforest
>>> X = np.random.default_rng(0).normal(size=(500, 3))
>>> int(np.sum(IForest(random_state=0).fit(X).decision_function(X) > 0))
50
"""

from xpod.pyod.densities import GMM, MCD, PCA
from xpod.pyod.distances import CBLOF, INNE, KNN, LOF, LeSiNN
from xpod.pyod.forests import EIF, IForest
from xpod.pyod.histograms import COPOD, ECOD, HBOS, LODA, RSHash

__all__ = [
    "CBLOF", "COPOD", "ECOD", "EIF", "GMM", "HBOS", "INNE", "KNN", "LODA", "LOF", "MCD", "PCA",
    "IForest", "LeSiNN", "RSHash",
]  # fmt: skip
