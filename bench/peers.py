"""The fastest other library for each job, set up for the same work on the same threads."""

import numpy as np

from bench.timing import THREADS


def gaussian(n_rows, width, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n_rows, width), dtype)


def isotree(X, n_trees=100, sample_size=256):
    """Return the scoring function of a fitted, fully oblique forest."""
    from isotree import IsolationForest

    forest = IsolationForest(
        ntrees=n_trees,
        sample_size=min(sample_size, len(X)),
        ndim=X.shape[1],
        ntry=1,
        coefs="normal",
        missing_action="fail",
        nthreads=THREADS,
    )
    return forest.fit(X).predict


def coniferest(X, n_trees=100, sample_size=256):
    """Return the scoring function of a fitted, axis-parallel forest."""
    from coniferest.isoforest import IsolationForest

    forest = IsolationForest(n_trees=n_trees, n_subsamples=min(sample_size, len(X)), n_jobs=THREADS)
    return forest.fit(X).score_samples
