import warnings
from typing import NamedTuple

import pytest

from xpod.cli import main


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a file, and return its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run xpod in an empty folder, and check that it ends as `status` says."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            try:
                ended = main([str(argument) for argument in arguments])
            except SystemExit as stop:
                ended = stop.code
        outcome = Outcome(ended, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
