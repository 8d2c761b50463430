"""The ``xpod`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import xpod
from xpod.cli.terminal import announcing_compilation, plain

COMMANDS = {
    "detect": "rank and explain the odd rows of a table",
    "fit": "learn a table and save the model",
    "score": "score a table with a saved model",
    "series": "find the odd spans of a time series",
    "watch": "score JSON Lines from standard input as they arrive",
    "demo": "time the core detectors on generated and real data",
    "info": "list the backends and devices found",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {plain(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if argv is None:  # the process is ours, and most of its objects come from imports and stay
        argv = sys.argv[1:]
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    parser = _Parser(prog="xpod", description="Fast anomaly detection.")
    parser.add_argument("--version", action="version", version=f"xpod {xpod.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=f"{summary}.")
            if name in argv[:1]:  # the others' imports would slow the start
                module = importlib.import_module(f"xpod.cli.{name}")
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        arguments = parser.parse_args(argv)
        with warnings.catch_warnings(), announcing_compilation():
            warnings.showwarning = _show_warning
            status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        _report("error", str(error) or "out of memory")
        return 1
    return status or 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _report("warning", str(message))


def _report(kind: str, message: str) -> None:
    print(f"xpod: {kind}: {plain(' '.join(message.splitlines()))}", file=sys.stderr)
