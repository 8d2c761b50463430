"""What was served and why, as plain values and as text."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.auto.config import AnomalyConfig
from xpod.auto.members import Member
from xpod.auto.routing import Choice, Profile
from xpod.columns.schema import Schema
from xpod.engine.thresholds import falls_short
from xpod.messages import listed

SCORING_RULE = (
    "The mean of the detectors' z-scores, with means and deviations frozen at fit, "
    "raised for a row with a value far outside the training range."
)
_FEW_ROWS = 50
_MOST_TIED = 0.5  # of the rows, at one score


def describe_members(
    config: AnomalyConfig, profile: Profile, served: list[tuple[Choice, Member]]
) -> dict[str, Any]:
    """Return the part of the summary that routing decides."""
    detectors = []
    for choice, member in served:
        entry: dict[str, Any] = {
            "name": member.name,
            "library": "xpod" if member.is_ours else "pyod",
            "contamination": member.detector.contamination,
        }
        if config.mode == "auto":
            entry |= {
                "parameters": dict(choice.parameters),
                "reason": choice.reason,
                "routing_confidence": choice.confidence,
                "evidence": choice.evidence,
                "score_mean": member.mean,
                "score_deviation": member.deviation,
            }
        detectors.append(entry)
    summary = {"mode": config.mode, "detectors": detectors, "profile": profile._asdict()}
    if config.mode == "single":
        return summary | {"detector_name": detectors[0]["name"]}
    return summary | {"router": config.router, "scoring_rule": SCORING_RULE}


def describe_scores(scores: HostArray, labels: HostArray, contamination: float) -> dict[str, Any]:
    """Return the counts, and ``score_degeneracy`` if ties spoil the ranking or the labels."""
    n_rows, flagged = len(scores), int(labels.sum())
    summary: dict[str, Any] = {
        "n_rows": n_rows,
        "contamination": contamination,
        "n_anomalies": flagged,
    }
    # A score that more than half of the rows have is the median.
    tied = int(np.count_nonzero(scores == np.partition(scores, n_rows // 2)[n_rows // 2]))
    expected = int(n_rows * contamination)
    if tied > max(1, _MOST_TIED * n_rows) or falls_short(flagged, expected):
        summary["score_degeneracy"] = {
            "n_distinct_scores": len(np.unique(scores)),
            "n_expected": expected,
            "n_flagged": flagged,
        }
    return summary


def list_caveats(summary: dict[str, Any], schema: Schema, constant: list[Any]) -> list[str]:
    """Return what a user should know before trusting the scores."""
    caveats = []
    if degeneracy := summary.get("score_degeneracy"):
        caveats.append(
            "Many rows tie, with {n_distinct_scores:,} distinct score(s) in all: {n_flagged:,} "
            "rows are flagged where the contamination asks for {n_expected:,}.".format(**degeneracy)
        )
    if summary["n_rows"] < _FEW_ROWS:
        caveats.append(f"With {summary['n_rows']} training rows, scores and threshold are rough.")
    for name, error in summary.get("dropped_detectors", {}).items():
        caveats.append(f"Detector {name} failed and was dropped: {error}")
    if foreign := [each["name"] for each in summary["detectors"] if each["library"] == "pyod"]:
        caveats.append(
            f"PyOD serves {listed(foreign)}: on the CPU, with no model file, and with scores "
            "that may depend on the other rows of a batch."
        )
    if constant:
        caveats.append(
            f"Constant in training, so any other value ranks in the top 0.5%: {listed(constant)}."
        )
    caveats += [f"Column {name!r} {note}." for name, note in schema.notes.items()]
    if left_out := list(schema.left_out):
        caveats.append(f"Left out, so an anomaly there goes unseen: {listed(left_out)}.")
    return caveats


def as_text(summary: dict[str, Any]) -> str:
    """Return the report of an auto fit."""
    lines = [
        f"{summary['n_anomalies']:,} of {summary['n_rows']:,} rows are flagged: those with a score "
        f"above {summary['decision_threshold']:.4g} (contamination {summary['contamination']:g})."
    ]
    if summary["operating_threshold"] is not None:
        lines.append(f"New rows are flagged from a score of {summary['operating_threshold']:.4g}.")
    lines += [f"Score: {summary['scoring_rule']}", f"Detectors, routed by {summary['router']}:"]
    for each in summary["detectors"]:
        lines += [
            f"  {each['name']} (confidence {each['routing_confidence']:.2f}): {each['reason']}",
            f"    Evidence: {each['evidence']}",
        ]
    for title, key in ("Columns used:", "columns_used"), ("Columns left out:", "columns_left_out"):
        lines += [title] * bool(summary[key])
        lines += [f"  {name!r}: {text}" for name, text in summary[key].items()]
    if "caveats" in summary:
        lines += ["Caveats:", *(f"  {caveat}" for caveat in summary["caveats"])]
    return "\n".join(lines)
