"""Slow, plain scoring, written from the papers. It takes only random draws from a model."""

import math
from collections import Counter

import numpy as np


def c(n):
    if n <= 2:
        return max(n - 1, 0)
    return 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n


def forest(trees, X):
    def path_length(tree, x):
        node = depth = 0
        while tree.children_left[node] >= 0:
            goes_right = tree.normals[node] @ x > tree.offsets[node]
            node = (tree.children_right if goes_right else tree.children_left)[node]
            depth += 1
        return depth + c(tree.n_node_samples[node])

    typical = c(trees[0].n_node_samples[0])
    return np.array([2 ** (-np.mean([path_length(t, x) for t in trees]) / typical) for x in X])


def rshash(components, train, X=None):
    """Each component is (sampled rows, columns, f, shifts). Without X, score `train`."""
    total = np.zeros(len(train if X is None else X))
    for sampled, columns, f, shifts in components:
        sample = train[sampled][:, columns]
        low, high = sample.min(axis=0), sample.max(axis=0)

        def cell(x, low=low, high=high, f=f, shifts=shifts):
            return tuple(np.floor(((x - low) / (high - low) + shifts) / f))

        counts = Counter(map(cell, sample))
        for row, x in enumerate(train if X is None else X):
            itself = X is None and row in sampled
            total[row] += math.log2(1 + counts[cell(x[columns])] - itself)
    return -total / len(components)


def lesinn(samples, train, X=None):
    """Each sample lists training rows. Without X, score `train`."""

    def nearest(row, x, sample):
        return min(math.dist(x, train[other]) for other in sample if X is not None or other != row)

    rows = enumerate(train if X is None else X)
    return np.array([np.mean([nearest(row, x, s) for s in samples]) for row, x in rows])


def ecod(train, X):
    """Score new rows against columns that all have some skew."""

    def term(column, value):
        tail = min(np.sum(column <= value), np.sum(column >= value))
        return -math.log((tail + 1) / (len(column) + 1))

    return np.array([sum(map(term, train.T, x)) for x in X])
