"""``xpod detect``: rank and explain the odd rows of a table."""

import argparse
from typing import TYPE_CHECKING, Any

from xpod.cli import options, terminal

if TYPE_CHECKING:
    from xpod.cli.learning import Learnt

_LONGEST_NAME = 36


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

    with terminal.progress() as advance, terminal.noting_warnings() as notices:
        loaded, table, detector = learnt = learning.learn(arguments, advance)
        if arguments.out:
            advance("scoring", 0)
            scores, labels = detector.result_.scores, detector.result_.labels
            reasons = detector.to_pipeline().reasons(table, labels)
            loaded.write(arguments.out, learning.result_columns(scores, labels, reasons), advance)
        if arguments.report:
            advance("drawing", 0)
            from xpod.report import write_table_report

            write_table_report(
                detector,
                table,
                arguments.report,
                title=f"Anomalies in {arguments.file.name}",
                shown=loaded.rows.cells,
                first_row=1,
                caveats=notices,
            )
    summary, rows = learnt.summary(), _top_rows(learnt, arguments.top)
    if arguments.json:
        terminal.show_json(summary | {"top_rows": rows})
    else:
        ranking = _ranking(rows, summary["columns_left_out"])
        terminal.show(learning.headline(summary), ranking, learning.footnotes(summary))


def _top_rows(learnt: "Learnt", most: int) -> list[dict[str, Any]]:
    from xpod.auto.cells import plain_values
    from xpod.auto.fitting import highest
    from xpod.auto.tables import as_table

    scores, labels = learnt.detector.result_.scores, learnt.detector.result_.labels
    top = highest(scores, labels, most)
    reasons = learnt.detector.to_pipeline().reasons(learnt.table[top], labels[top])
    table = as_table(learnt.loaded.rows.cells[top])
    columns = {name: plain_values(table.column(j)) for j, name in enumerate(table.names)}
    return [
        {
            "row": row + 1,
            "anomaly_score": float(scores[row]),
            "reason": reasons[i],
            "cells": {name: values[i] for name, values in columns.items()},
        }
        for i, row in enumerate(top.tolist())
    ]


def _ranking(rows: list[dict[str, Any]], left_out: dict[str, str]) -> str:
    """Return the rows as a table, with an identifier if the file has one."""
    keys = [name for name, why in left_out.items() if why.startswith("identifier")][:1]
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
    return terminal.table(header, lines, f">{'<' * len(keys)}><") if rows else ""
