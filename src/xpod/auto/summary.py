"""What was served and why, as plain values and as text."""

from typing import Any

from xpod._typing import HostArray
from xpod.auto.config import AnomalyConfig
from xpod.auto.result import AnomalyResult
from xpod.backends import backend_for
from xpod.columns.schema import Schema
from xpod.engine.statistics import order_statistics
from xpod.engine.thresholds import falls_short
from xpod.messages import listed

_FEW_ROWS = 50
_MOST_TIED = 0.5  # of the rows, at one score
# How the caveats begin that a new threshold replaces.
_TIES, _REPEATS, _UNFLAGGED = "Many rows tie", "Repeated rows", "Not flagged"


def describe_fit(
    config: AnomalyConfig, members: dict[str, Any], rule: str, schema: Schema, sample: HostArray
) -> dict[str, Any]:
    """Return the part of the summary that no threshold changes."""
    summary, detectors, caveats = {"mode": config.mode, **members}, members["detectors"], []
    if config.mode == "single":
        summary["detector_name"] = detectors[0]["name"]
    else:
        summary |= {"router": config.router, "scoring_rule": rule}
    if len(sample) < _FEW_ROWS:
        caveats.append(f"With so few rows ({len(sample)}), scores and threshold are rough.")
    for name, error in members.get("dropped_detectors", {}).items():
        caveats.append(f"Detector {name} failed and was dropped: {error}")
    if foreign := [each["name"] for each in detectors if each["library"] == "pyod"]:
        caveats.append(
            f"PyOD serves {listed(foreign)}: on the CPU, with no model file, and with scores "
            "that may depend on the other rows of a batch."
        )
    is_constant = (sample == sample[0]).all(axis=0)
    pairs = zip(schema.fields, is_constant, strict=True)
    constant = {
        field.name
        for field, is_so in pairs
        if is_so and not field.moves_on and field.role != "date"
    }
    if names := [name for name in schema.roles if name in constant]:
        caveats.append(f"Constant in training, so any other value is flagged: {listed(names)}.")
    caveats += [f"Column {name!r} {note}." for name, note in schema.notes.items()]
    if left_out := list(schema.left_out):
        caveats.append(f"Left out, so an anomaly there goes unseen: {listed(left_out)}.")
    return summary | {"caveats": caveats}


def with_outcome(
    summary: dict[str, Any], result: AnomalyResult, contamination: float
) -> dict[str, Any]:
    """Return the summary with the counts, and ``score_degeneracy`` if ties spoil the labels."""
    scores, n_rows, flagged = result.scores, result.scores.shape[0], result.n_anomalies
    outdated = _TIES, _REPEATS, _UNFLAGGED
    caveats = [text for text in summary.get("caveats", []) if not text.startswith(outdated)]
    summary = {
        key: each for key, each in summary.items() if key not in ("caveats", "score_degeneracy")
    }
    summary |= {
        "detectors": [each | {"contamination": contamination} for each in summary["detectors"]],
        "n_rows": n_rows,
        "contamination": contamination,
        "n_anomalies": flagged,
        "n_clear": result.n_clear,
    }
    # A score that more than half of the rows have is the median.
    backend, median = backend_for(scores), order_statistics(scores, (n_rows // 2,) * 2)[0]
    tied = int(backend.xp.count_nonzero(scores == float(median)))
    expected = int(n_rows * contamination)
    if result.n_repeated:
        caveats.insert(
            0, f"{_REPEATS}: {result.n_repeated:,} equal an earlier row in every column."
        )
    if tied > max(1, _MOST_TIED * n_rows) or falls_short(flagged, expected):
        ordered = backend.sort(scores)
        distinct = 1 + int(backend.xp.count_nonzero(ordered[1:] != ordered[: n_rows - 1]))
        summary["score_degeneracy"] = {
            "n_distinct_scores": distinct,
            "n_expected": expected,
            "n_flagged": flagged,
        }
        ties = f"{_TIES}, with {distinct:,} distinct score(s) in all"
        shortfall = f": {flagged:,} flagged where the contamination asks for {expected:,}"
        caveats.insert(0, f"{ties}{shortfall * (flagged < expected)}.")
    n_high = int(backend.xp.count_nonzero(scores >= result.clear_threshold))
    if unflagged := n_high - summary["n_clear"]:
        caveats.insert(
            0,
            f"{_UNFLAGGED}: {unflagged:,} more row(s) with the score of a clear case. "
            "A higher contamination flags them.",
        )
    return summary | ({"caveats": caveats} if caveats else {})


def as_text(summary: dict[str, Any]) -> str:
    """Return the report of an auto fit."""
    lines = [
        f"{summary['n_anomalies']:,} of {summary['n_rows']:,} rows are flagged: those with a score "
        f"above {summary['decision_threshold']:.4g} (contamination {summary['contamination']:g})."
    ]
    if summary["operating_threshold"] is not None:
        lines.append(f"New rows are flagged from a score of {summary['operating_threshold']:.4g}.")
    lines += [f"Score: {summary['scoring_rule']}", f"Detectors, chosen by {summary['router']}:"]
    for each in summary["detectors"]:
        lines += [
            f"  {each['name']}: {each['reason']}",
            f"    Evidence: {each['evidence']}",
        ]
    for title, key in ("Columns used:", "columns_used"), ("Columns left out:", "columns_left_out"):
        lines += [title] * bool(summary[key])
        lines += [f"  {name!r}: {text}" for name, text in summary[key].items()]
    if "caveats" in summary:
        lines += ["Caveats:", *(f"  {caveat}" for caveat in summary["caveats"])]
    return "\n".join(lines)
