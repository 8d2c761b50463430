"""The fastest other library for each job, set up for the same work on the same threads."""

import importlib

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


def clustered(n_rows, width):
    """Return rows in eight clusters of falling size. On one cluster, PyOD's CBLOF gives up."""
    rng = np.random.default_rng(0)
    centres = 2 * rng.standard_normal((8, width))
    return centres[np.minimum(rng.geometric(0.4, n_rows), 8) - 1] + gaussian(n_rows, width, float)


def pyod(name, random_state=0):
    """Return PyOD's detector of this registry name, with its defaults."""
    detector = getattr(importlib.import_module(f"pyod.models.{name}"), name.upper())()
    is_random = "random_state" in detector.get_params()
    return detector.set_params(random_state=random_state) if is_random else detector
