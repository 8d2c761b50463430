"""``xpod score``: score a table of any length with a saved model."""

import argparse
from collections.abc import Iterator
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

    from xpod.cli.files.loading import open_source
    from xpod.cli.files.output import write_rows
    from xpod.cli.files.source import Batch, FileTable
    from xpod.cli.learning import errors_about, result_columns

    pipeline = _load(arguments.model).set_backend(arguments.backend)
    counts = {"n_rows": 0, "n_anomalies": 0}

    def scored() -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        for batch in source.batches():
            with errors_about(source.file.title):
                found = pipeline.assess(FileTable(source, batch))
            counts["n_rows"] += len(batch.cells)
            counts["n_anomalies"] += int(found.labels.sum())
            yield batch.cells, result_columns(*found)
            advance("scoring", batch.done)

    with terminal.progress() as advance, open_source(arguments) as source:
        header = FileTable(source, Batch(pl.DataFrame(schema=source.names), pl.Series(), 0))
        write_rows(arguments.out, header, pipeline.schema, scored())
    if arguments.json:
        terminal.show_json(counts | {"out": str(arguments.out)})
    else:
        flagged = "{n_anomalies:,} of {n_rows:,} rows flagged".format(**counts)
        terminal.show(terminal.plain(f"{flagged}. Wrote them all to {arguments.out}"))


def _load(path: Path) -> "xpod.UnsupervisedPipeline":
    model = xpod.load(path)
    if isinstance(model, xpod.AnomalyDetector):
        return model.to_pipeline()
    if not isinstance(model, xpod.UnsupervisedPipeline):
        raise ValueError(
            f"{path} holds a {type(model).__name__}. This command needs what xpod fit saves, "
            "or an AnomalyDetector saved from Python."
        )
    return model
