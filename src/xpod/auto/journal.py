"""The events and the log of a fit, and the file that stops it."""

import datetime
import json
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

_LOG_BYTES, _OLD_LOGS = 2**20, 3


class FitCancelledError(RuntimeError):
    """A file named CANCEL in `outputs_dir` stopped the fit."""


class Journal:
    """The record of one fit. Without a folder it only logs. No cell of the table gets into it."""

    def __init__(self, folder: Path | None, log: logging.Logger) -> None:
        self.folder, self.log, self.run = folder, log, uuid.uuid4().hex

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record the start of a stage, and how it ends."""
        start = time.perf_counter()
        self._record("stage_start", name)
        try:
            self.check_cancelled()
            yield
        except FitCancelledError:
            self._record("stage_cancelled", name)
            raise
        except BaseException as error:
            self._record("stage_failed", name, error=type(error).__name__)  # its text may quote X
            raise
        self._record("stage_end", name, seconds=round(time.perf_counter() - start, 6))

    def _record(self, event: str, stage: str, **details: Any) -> None:
        self.log.info("%s %s %s", event, stage, details or "")
        if self.folder is not None:
            line = {"event": event, "stage": stage, "run": self.run, "time": now(), **details}
            with (self.folder / "events.ndjson").open("a", encoding="utf-8") as events:
                events.write(json.dumps(line) + "\n")

    def check_cancelled(self) -> None:
        if self.folder is not None and (signal := self.folder / "CANCEL").exists():
            raise FitCancelledError(f"The fit was cancelled by {signal}. Remove it to fit again.")


@contextmanager
def open_journal(folder: str | os.PathLike[str] | None, *, log_file: bool) -> Iterator[Journal]:
    """Yield the journal of a fit. An application that has set up logging keeps its own way."""
    path = None if folder is None else Path(folder)
    if path is not None:
        path.mkdir(parents=True, exist_ok=True)
    if path is None or not log_file or logging.getLogger().handlers:
        yield Journal(path, logging.getLogger("xpod.auto"))
        return
    handler = RotatingFileHandler(path / "xpod.log", "a", _LOG_BYTES, _OLD_LOGS, "utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.Logger("xpod.auto")  # unregistered, so that fits do not write to each other's
    log.addHandler(handler)
    with closing(handler):
        yield Journal(path, log)


def now() -> str:
    """Return the time, for a record."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
