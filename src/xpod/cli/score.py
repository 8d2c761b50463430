"""``xpod score``: score a table of any length with a saved model."""

import argparse
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import xpod
from xpod.cli import options, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--model", type=Path, required=True, help="a file that xpod fit saved")
    options.add_out(parser, required=True)
    options.add_backend(parser)
    options.add_file(parser)


def run(arguments: argparse.Namespace) -> None:
    """Read, score and write one batch at a time."""
    options.check_outputs([arguments.file, arguments.model], [arguments.out])
    import polars as pl

    from xpod.auto.drift import Tally
    from xpod.cli.files.loading import open_source
    from xpod.cli.files.output import write_rows
    from xpod.cli.files.source import Batch, FileTable
    from xpod.cli.learning import errors_about, result_columns
    from xpod.messages import count_cases

    pipeline = _load(arguments.model).set_backend(arguments.backend)
    tallies: list[Tally] = []
    counts = {"n_rows": 0, "n_anomalies": 0, "n_clear": 0}

    def scored() -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        for batch in source.batches():
            with errors_about(source.file.title):
                found, tally = pipeline.assess_part(FileTable(source, batch))
            tallies.append(tally)
            counts["n_rows"] += tally.n_rows
            counts["n_anomalies"] += tally.n_flagged
            counts["n_clear"] += int(found.labels[found.scores >= pipeline.clear_threshold].sum())
            yield batch.cells, result_columns(*found)
            advance("scoring", batch.done)

    with terminal.progress() as advance, open_source(arguments) as source:
        header = FileTable(source, Batch(pl.DataFrame(schema=source.names), pl.Series(), 0))
        write_rows(arguments.out, header, pipeline.schema, scored())
    if tallies:
        pipeline.warn_of_drift(reduce(Tally.plus, tallies))
    if arguments.json:
        terminal.show_json(counts | {"out": str(arguments.out)})
    else:
        flagged = "{n_anomalies:,} of {n_rows:,} rows flagged".format(**counts)
        cases = count_cases(counts["n_clear"], counts["n_anomalies"])
        terminal.show(terminal.plain(f"{flagged}: {cases}. Wrote every row to {arguments.out}"))


def _load(path: Path) -> "xpod.UnsupervisedPipeline":
    model = xpod.load(path)
    if isinstance(model, xpod.UnsupervisedPipeline):
        return model
    if not isinstance(model, xpod.AnomalyDetector):
        raise ValueError(
            f"{path} holds a {type(model).__name__}. This command needs what xpod fit saves, "
            "or an AnomalyDetector saved from Python."
        )
    return model.to_pipeline()
