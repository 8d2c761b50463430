"""``xpod info``: the backends and devices found."""

import argparse
import platform
import sys

import xpod
from xpod.backends import BACKEND_NAMES, named_backend
from xpod.cli.terminal import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Take no options."""


def run(arguments: argparse.Namespace) -> None:
    """Print a line for each backend."""
    print(f"xpod {xpod.__version__} on Python {platform.python_version()}\n")
    print(table(["backend", "version", "devices"], [_describe(n) for n in BACKEND_NAMES], "<<<"))


def _describe(name: str) -> list[str]:
    try:
        devices = "; ".join(named_backend(name).devices())
    except (ImportError, RuntimeError) as error:
        devices = f"none: {error}"
    return [name, getattr(sys.modules.get(name), "__version__", "-"), devices]
