"""Draw score-maps.png: python docs/score_maps.py."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xpod

if __name__ == "__main__":
    X = np.random.default_rng(0).normal(size=(2000, 2))
    steps = np.linspace(-6, 6, 300)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    figure = Figure(figsize=(7.2, 3.2), layout="constrained")
    forests = {
        "Isolation Forest": xpod.IsolationForestDetector,
        "Extended Isolation Forest": xpod.ExtendedIsolationForestDetector,
    }
    for axes, (title, forest) in zip(figure.subplots(1, 2), forests.items(), strict=True):
        scores = forest(500, random_state=0).fit(X).decision_function(grid).reshape(300, 300)
        levels = axes.contourf(steps, steps, scores, np.linspace(0.35, 0.8, 19), cmap="YlOrRd")
        axes.scatter(*X[:400].T, s=1, color="black", linewidths=0)
        axes.set(title=title, aspect="equal", xticks=[], yticks=[])
    figure.colorbar(levels, label="anomaly score", ticks=[0.4, 0.5, 0.6, 0.7, 0.8])
    figure.savefig(Path(__file__).with_name("score-maps.png"), dpi=100, metadata={"Software": None})
