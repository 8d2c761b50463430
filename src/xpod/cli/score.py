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

    from xpod.cli.files.loading import open_table
    from xpod.cli.files.matching import match
    from xpod.cli.files.output import write_rows
    from xpod.cli.learning import errors_about, result_columns

    source, typist = open_table(arguments)
    with errors_about(arguments.file):
        pipeline = _load(arguments.model).set_backend(arguments.backend)
    for_model = match(pipeline, source, typist)
    counts = {"n_rows": 0, "n_anomalies": 0}

    def scored(advance: terminal.Advance) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        for batch in source.batches():
            values = typist.convert(batch)
            with errors_about(arguments.file):
                found = pipeline.assess(for_model(values))
            counts["n_rows"] += len(values)
            counts["n_anomalies"] += int(found.labels.sum())
            yield batch.cells, result_columns(*found)
            advance("scoring", batch.done)

    with terminal.progress() as advance:
        write_rows(arguments.out, source, typist, scored(advance))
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
