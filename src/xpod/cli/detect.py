"""``xpod detect``: rank and explain the odd rows of a table."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xpod.cli import options, terminal

if TYPE_CHECKING:
    from xpod.cli.learning import Learnt

_LONGEST_NAME = 36
_MOST_GROUPS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_results(parser, "rows")
    options.add_fitting(parser, 0.05, detector=True)
    options.add_columns(parser)
    options.add_file(parser)


def run(arguments: argparse.Namespace) -> None:
    """Fit the file, write what was asked for, and print the highest rows."""
    options.check_outputs([arguments.file], [arguments.out, arguments.report])
    from xpod.cli import learning
    from xpod.cli.files.loading import open_source
    from xpod.cli.files.output import write_table

    with terminal.progress() as advance, terminal.noting_warnings() as notices:
        with open_source(arguments) as source:
            table, fitted, _ = learnt = learning.learn(source, arguments, advance)
        if arguments.out:
            advance("scoring", 0)
            pipeline, result = fitted.pipeline, fitted.result
            reasons = pipeline.reasons(table, result.labels)
            added = learning.result_columns(result.scores, result.labels, reasons)
            write_table(arguments.out, table, pipeline.schema, added, advance)
        if arguments.report:
            advance("drawing", 0)
            from xpod.auto import AnomalyDetector
            from xpod.report import write_table_report

            write_table_report(
                AnomalyDetector().adopt(fitted),
                table,
                arguments.report,
                title=f"Anomalies in {Path(table.title).name}",
                first_row=1,
                caveats=notices,
            )
    summary, rows = learnt.summary(), _top_rows(learnt, arguments.top)
    groups = [each | {"rows": [row + 1 for row in each["rows"]]} for each in fitted.result.groups]
    if arguments.json:
        terminal.show_json(summary | {"top_rows": rows, "groups": groups})
    else:
        ranking = _ranking(rows, summary["columns_left_out"])
        terminal.show(
            learning.headline(summary), ranking, _shared(groups), learning.footnotes(summary)
        )


def _top_rows(learnt: "Learnt", most: int) -> list[dict[str, Any]]:
    from xpod.auto.result import highest

    pipeline, _, result = learnt.fitted
    scores, top = result.scores, highest(result.scores, result.decision_threshold, most)
    table = learnt.table.take(top)
    reasons = pipeline.reasons(table, result.labels[top])
    columns = {name: table.column(j).cells() for j, name in enumerate(table.names)}
    return [
        {
            "row": row + 1,
            "anomaly_score": float(scores[row]),
            "is_clear": bool(scores[row] >= result.clear_threshold),
            "reason": reasons[i],
            "cells": {name: values[i] for name, values in columns.items()},
        }
        for i, row in enumerate(top.tolist())
    ]


def _ranking(rows: list[dict[str, Any]], left_out: dict[str, str]) -> str:
    """Return the rows as a table, with an identifier if the file has one."""
    from xpod.columns.identifiers import IDENTIFIER

    keys = [name for name, why in left_out.items() if why.startswith(IDENTIFIER)][:1]
    lines = [
        [
            row["row"],
            *(
                "" if cell is None else str(cell)[:_LONGEST_NAME]
                for cell in map(row["cells"].get, keys)
            ),
            f"{row['anomaly_score']:.3g}",
            row["reason"],
        ]
        for row in rows
    ]
    header = ["row", *(key[:_LONGEST_NAME] for key in keys), "score", "reason"]
    n_clear = sum(row["is_clear"] for row in rows)
    return terminal.ranking(header, lines, f">{'<' * len(keys)}><", n_clear) if rows else ""


def _shared(groups: list[dict[str, Any]]) -> str:
    """Return the reasons that several of the highest rows share."""
    lines = [
        [
            f"{each['n_rows']:,}",
            f"{each['column']}: {each['reason']}",
            ", ".join(map(str, each["rows"])),
        ]
        for each in groups[:_MOST_GROUPS]
    ]
    return terminal.table(["rows", "shared reason", "highest rows"], lines, "><<") if lines else ""
