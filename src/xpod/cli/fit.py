"""``xpod fit``: learn a table and save the model."""

import argparse
from pathlib import Path

import xpod
from xpod.cli import options, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--model", type=Path, required=True, help="where to save the model")
    options.add_fitting(parser, 0.05, detector=True)
    options.add_columns(parser)
    options.add_file(parser)


def run(arguments: argparse.Namespace) -> None:
    """Fit the file and save the pipeline."""
    options.check_outputs([arguments.file], [arguments.model])
    from xpod.cli import learning
    from xpod.cli.files.loading import open_source

    with terminal.progress() as advance, open_source(arguments) as source:
        learnt = learning.learn(source, arguments, advance)
    pipeline = learnt.fitted.pipeline
    try:
        xpod.save(pipeline, arguments.model)
    except TypeError as error:
        raise ValueError(
            f"PyOD's {arguments.detector} cannot be saved without pickle. Choose one of xpod's."
        ) from error
    summary = learnt.summary()
    if arguments.json:
        terminal.show_json(summary | {"model": str(arguments.model)})
    else:
        saved = terminal.plain(f"Saved the model to {arguments.model}")
        terminal.show(learning.headline(summary), learning.footnotes(summary), saved)
