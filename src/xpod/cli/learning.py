"""What ``detect`` and ``fit`` share: a detector fitted to a file, and words about it."""

import argparse
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from xpod._typing import HostArray
from xpod.auto import fitting
from xpod.auto.config import DEFAULT_PREPROCESSOR, AnomalyConfig, UnsupervisedConfig
from xpod.auto.journal import open_journal
from xpod.cli.files.loading import load, named, not_chosen
from xpod.cli.files.source import FileTable, Source
from xpod.cli.terminal import Advance, plain
from xpod.messages import count_cases, listed


class Learnt(NamedTuple):
    """A file, and what was fitted to it."""

    table: FileTable
    fitted: fitting.Fitted
    not_chosen: dict[str, str]

    def summary(self) -> dict[str, Any]:
        """Return what was served and why, as plain values."""
        served = self.fitted.pipeline.explain()
        left_out = self.table.worth_naming(served["columns_left_out"] | self.not_chosen)
        return served | {"columns_left_out": left_out}


def learn(source: Source, arguments: argparse.Namespace, advance: Advance) -> Learnt:
    """Read the file of a command, and fit."""
    left_out, texts = not_chosen(source, arguments), named(source, arguments.text, "--text")
    table = load(source, advance)
    advance("fitting", 0)
    single = {"mode": "single", "detector_name": arguments.detector}
    config = AnomalyConfig(
        contamination=arguments.contamination,
        backend=arguments.backend,
        random_state=arguments.seed,
        **({} if arguments.detector == "auto" else single),
    )
    columns = UnsupervisedConfig(
        ignore_columns=list(left_out),
        categorical_columns=[name for name in texts if name not in left_out],
    )
    # Not through AnomalyDetector, since importing scikit-learn takes longer than a small fit.
    with errors_about(table.title), open_journal(None, log_file=False) as journal:
        fitted = fitting.fit(table, DEFAULT_PREPROCESSOR, config, columns, journal)
    return Learnt(table, fitted, left_out)


@contextmanager
def errors_about(title: str) -> Iterator[None]:
    """Put the file's name in place of X in a detector's error messages."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        raise ValueError(re.sub(r"(^|but )X ", lambda x: f"{x[1]}{title} ", str(error))) from error


def result_columns(scores: HostArray, labels: HostArray, reasons: HostArray) -> pl.DataFrame:
    """Return the columns that are added to each row."""
    flagged = np.flatnonzero(labels)
    text = pl.repeat(None, len(labels), dtype=pl.String, eager=True)
    text = text.scatter(flagged, pl.Series(reasons[flagged].tolist(), dtype=pl.String))
    return pl.DataFrame({"anomaly_score": scores, "is_anomaly": labels, "reason": text})


def headline(summary: Mapping[str, Any]) -> str:
    """Return how many rows were flagged."""
    return (
        f"{summary['n_anomalies']:,} of {summary['n_rows']:,} rows flagged (contamination "
        f"{summary['contamination']:g}): {count_cases(summary['n_clear'], summary['n_anomalies'])}"
    )


def footnotes(summary: Mapping[str, Any]) -> str:
    """Return a line for each kind of column, for those left out, and for each caveat."""
    used, left_out = summary["columns_used"], summary["columns_left_out"]
    lines = [
        f"Used as {kind}: {listed([name for name in used if used[name] == kind], 20, str)}"
        for kind in dict.fromkeys(used.values())
    ]
    if left_out:
        lines.append(
            f"Left out: {listed([f'{name} ({why})' for name, why in left_out.items()], 20, str)}"
        )
    caveats = summary.get("caveats", [])
    lines += [f"Note: {caveat}" for caveat in caveats if not caveat.startswith("Left out")]
    return "\n".join(map(plain, lines))
