"""VUS-PR: the volume under the precision-recall surface (Paparrizos et al., 2022).

It is average precision that gives some credit for flags just outside an anomaly, averaged over
every width of that buffer. The details are those of the TSB-AD benchmark.
"""

import numpy as np

THRESHOLDS = 250


def widest_buffer(values: np.ndarray) -> int:
    """Return the lag from 6 to 303 at which the autocorrelation has its highest peak, or 125."""
    centred = values[:20_000] - values[:20_000].mean()
    spectrum = np.abs(np.fft.rfft(centred, 2 * len(centred))) ** 2
    correlation = np.fft.irfft(spectrum)[: min(401, len(centred))]
    lags = np.arange(4, len(correlation) - 1)
    peaks = lags[correlation[lags] > np.maximum(correlation[lags - 1], correlation[lags + 1])]
    best = peaks[correlation[peaks].argmax()] if len(peaks) else 0
    return int(best) if 6 <= best <= 303 else 125


def vus_pr(labels: np.ndarray, scores: np.ndarray, widest: int) -> float:
    """Return the mean area under the precision-recall curve, over buffers of 0 to `widest`."""
    count = len(labels)
    cuts = np.sort(scores)[::-1][np.linspace(0, count - 1, THRESHOLDS).astype(int)]
    first_cut = np.searchsorted(-cuts, -scores)  # the highest one that flags each step

    def flagged(steps: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(steps, weights, THRESHOLDS).cumsum()

    firsts, stops = np.flatnonzero(np.diff(labels, prepend=0, append=0)).reshape(-1, 2).T
    n_flagged, n_hits, areas = flagged(first_cut), flagged(first_cut, labels), []
    for width in range(widest + 1):
        away = np.arange(1, width // 2 + 1)
        near = np.concat([firsts[:, None] - away, stops[:, None] - 1 + away])
        credit = np.broadcast_to(np.sqrt(1 - away / max(width, 1)), near.shape)
        is_inside = (near >= 0) & (near < count)
        soft = np.minimum(labels + np.bincount(near[is_inside], credit[is_inside], count), 1)
        found = flagged(first_cut, soft)
        # Anomalies whose buffers overlap count as one.
        lows, highs = np.maximum(firsts - len(away), 0), stops + len(away)
        is_new = np.append(True, lows[1:] >= highs[:-1])
        events = zip(lows[is_new], highs[np.roll(is_new, -1)], strict=True)
        share_met = flagged(np.array([first_cut[a:b].min() for a, b in events])) / is_new.sum()
        recall = np.minimum(found / (labels.sum() + (found - n_hits) / 2), 1) * share_met
        areas.append(np.diff(recall, prepend=0) @ (found / n_flagged))
    return float(np.mean(areas))
