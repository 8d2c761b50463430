"""``xpod watch``: score JSON Lines from standard input as they arrive."""

import argparse
import json
import reprlib
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

import xpod
from xpod.cli.terminal import plain
from xpod.messages import listed
from xpod.registry import DETECTORS
from xpod.stream import Alarm, EventError, QuantileThreshold, SlidingWindow, Verdict

_LONGEST_LINE = 2**20
_RECENT_UNIX_TIME = 1e9
_ADVICE = "(see --features)"
_MOST_NOTES = 20  # about fields that turn up late
_DEFAULTS: dict[str, Any] = {
    "detector": "rshash",
    "window": 1000,
    "quantile": 0.99,
    "seed": 0,
    "features": None,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""

    def add(name: str, summary: str, **options: Any) -> None:
        # A saved state can only be held to the options that were given, so None stands in.
        parser.add_argument(f"--{name}", help=f"{summary} (default: {_DEFAULTS[name]})", **options)

    add("detector", "the batch detector", choices=DETECTORS)
    add("window", "how many of the latest events to learn from", type=int, metavar="N")
    add(
        "quantile", "raise an alarm from this quantile of recent scores on", type=float, metavar="Q"
    )
    add("seed", "the detector's random seed", type=int, metavar="N")
    fields = parser.add_mutually_exclusive_group()
    fields.add_argument(
        "--features",
        nargs="+",
        metavar="NAME",
        help="fields to score (default: the first event's numbers, less IDs and clocks)",
    )
    fields.add_argument(
        "--ignore", nargs="+", default=[], metavar="NAME", help="fields to leave out"
    )
    parser.add_argument("--alarms-only", action="store_true", help="write no other events")
    parser.add_argument("--prefix", default="", help="put before the new fields' names")
    parser.add_argument(
        "--state", type=Path, metavar="FILE", help="go on from FILE if it exists, and save on exit"
    )


def run(arguments: argparse.Namespace) -> int:
    """Write each event with its score and alarm. Fail only if no line could be scored."""
    alarm = _start(arguments)
    watcher = _Watcher(alarm, arguments.ignore, arguments.prefix)
    n_scored = n_skipped = 0
    with _saving(alarm, arguments.state):
        for number, line in enumerate(_lines(sys.stdin.buffer), 1):
            try:
                if not (text := _decode(line)):
                    continue
                verdict = watcher.judge(_parse(text))
            except EventError as error:
                _say(f"line {number} skipped: {error}")
                n_skipped += 1
                continue
            n_scored += 1
            if verdict.is_alarm or not arguments.alarms_only:
                sys.stdout.buffer.write(watcher.annotate(text, verdict).encode())
                sys.stdout.buffer.flush()
    if n_skipped:
        _say(f"skipped {n_skipped:,} of {n_scored + n_skipped:,} lines")
    if n_scored and not alarm.is_ready:
        _say("the input ended during the warm-up, in which no alarm is raised")
    return int(n_skipped > 0 and not n_scored)


class _Watcher:
    """Picks an event's features for the alarm, and adds the verdict to its line."""

    def __init__(self, alarm: Alarm, ignored: list[str], prefix: str) -> None:
        self._alarm, self._ignored = alarm, set(ignored)
        self._new_fields = f"{prefix}score", f"{prefix}alarm"
        self._keys = [json.dumps(name) for name in self._new_fields]
        self._noted: set[str] = set()

    def judge(self, event: dict[str, Any]) -> Verdict:
        for name in self._new_fields:
            if name in event:
                raise EventError(f"It has a field {name!r} already. Rename ours with --prefix.")
        model = self._alarm.model
        if model.features is not None:
            return self._alarm.score_then_learn(event)
        if model.features_ is None:
            return self._judge_first(event)
        features = {name: event[name] for name in model.features_ if name in event}
        verdict = self._alarm.score_then_learn(features)
        if model.n_learnt == min(model.warm_up, model.window_size) - 1:
            self._drop_counters(model)
        if len(event) > len(features) and len(self._noted) < _MOST_NOTES:
            self._note_late(self._numbers(event).keys() - features.keys() - self._noted)
        return verdict

    def annotate(self, text: str, verdict: Verdict) -> str:
        """Add to the text itself, so that its numbers keep every digit."""
        if not text.isprintable():
            text = "".join(map(_harmless, text))
        (score, alarm), flag = self._keys, "true" if verdict.is_alarm else "false"
        return f"{text[:-1]}, {score}: {verdict.score!r}, {alarm}: {flag}}}\n"

    def _judge_first(self, event: dict[str, Any]) -> Verdict:
        if not (features := self._numbers(event)):
            raise EventError("It has no field that holds a number. One in quotes is text.")
        verdict = self._alarm.score_then_learn(features)
        others = [name for name in event if name not in features]
        _say(
            f"scoring {_listed(list(features))}" + f"; passing on {_listed(others)}" * bool(others)
        )
        if absent := sorted(self._ignored - event.keys()):
            _say(f"--ignore names {_listed(absent)}, which the first event does not have")
        return verdict

    def _drop_counters(self, model: SlidingWindow) -> None:
        """Leave IDs and timestamps out before the first fit: they make every event look new."""
        window, names = model.window_, np.array(model.features_, object)
        rises = (window[1:] > window[:-1]).all(axis=0)
        counts = rises & ((window % 1 == 0) | (window > _RECENT_UNIX_TIME)).all(axis=0)
        if model.is_ready or counts.all() or not counts.any():
            return
        narrower = model.clone()
        narrower.learn_many(
            [dict(zip(names[~counts], row, strict=True)) for row in window[:, ~counts]]
        )
        self._alarm.model = narrower
        self._noted.update(names[counts])
        _say(f"not scoring {_listed(list(names[counts]))}: rising like an ID or a clock {_ADVICE}")

    def _numbers(self, event: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in event.items()
            if isinstance(value, int | float) and name not in self._ignored
        }

    def _note_late(self, names: set[str]) -> None:
        if new := sorted(names)[:_MOST_NOTES]:
            self._noted.update(new)
            _say(f"not scoring {_listed(new)}: not among the features found at the start {_ADVICE}")


def _start(arguments: argparse.Namespace) -> Alarm:
    given = {name: value for name in _DEFAULTS if (value := getattr(arguments, name)) is not None}
    if arguments.state is not None and arguments.state.exists():
        return _resume(arguments.state, given, arguments.ignore)
    settings = _DEFAULTS | given
    for name, lowest in (("window", 2), ("seed", 0)):
        if settings[name] < lowest:
            raise ValueError(f"--{name} must be at least {lowest}, got {settings[name]}.")
    detector = DETECTORS[settings["detector"]]()
    if "random_state" in detector.get_params():
        detector.set_params(random_state=settings["seed"])
    model = SlidingWindow(detector, settings["window"], features=settings["features"])
    return model | QuantileThreshold(settings["quantile"], max(100, model.window_size // 2))


def _resume(path: Path, given: dict[str, Any], ignored: list[str]) -> Alarm:
    alarm = xpod.load(path)
    if not isinstance(alarm, Alarm) or not isinstance(alarm.model, SlidingWindow):
        raise ValueError(f"{path} holds a {type(alarm).__name__}, not the state of xpod watch.")
    model, names = alarm.model, {cls: name for name, cls in DETECTORS.items()}
    saved: dict[str, Any] = {
        "detector": names.get(type(model.detector)),
        "window": model.window_size,
        "quantile": alarm.threshold.quantile,
        "seed": getattr(model.detector, "random_state", given.get("seed")),
        "features": list(model.features_ or ()),
    }
    clashes = [f"--{name} {saved[name]}" for name, value in given.items() if value != saved[name]]
    clashes += [f"the feature {name!r}" for name in ignored if name in saved["features"]]
    if clashes:
        raise ValueError(f"{path} was made with {clashes[0]}. Keep to that, or name another file.")
    return alarm


@contextmanager
def _saving(alarm: Alarm, path: Path | None) -> Iterator[None]:
    """Save however the block ends: also on Ctrl-C, or when a service manager stops it."""
    if path is None:
        yield
        return
    xpod.save(alarm, path)  # find out now, not after hours, if that cannot be done
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        xpod.save(alarm, path)


def _lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each line as it arrives; of one that is too long, only the start."""
    while line := stream.readline(_LONGEST_LINE + 1):
        yield line
        while len(line) > _LONGEST_LINE and not line.endswith(b"\n"):
            line = stream.readline(_LONGEST_LINE + 1)


def _decode(line: bytes) -> str:
    if len(line) > _LONGEST_LINE:
        raise EventError(f"It is longer than {_LONGEST_LINE:,} bytes.")
    try:
        return line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise EventError("It is not UTF-8, which JSON Lines must be.") from None


def _parse(text: str) -> dict[str, Any]:
    try:
        event = json.loads(text)
    except json.JSONDecodeError as error:
        raise EventError(f"It is not JSON. {error.msg}: column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise EventError("It is nested too deeply, or a number has too many digits.") from None
    if not isinstance(event, dict):
        raise EventError('It is not a JSON object such as {"heat": 20.5}.')
    return event


def _harmless(character: str) -> str:
    """Spell a character of valid JSON so that it has no effect on a terminal."""
    if character in "\t\r":  # these can only stand between values
        return " "
    return character if character.isprintable() else json.dumps(character)[1:-1]


def _listed(names: list[str]) -> str:
    return listed(names, _MOST_NOTES, reprlib.repr)


def _say(message: str) -> None:
    print(f"xpod: {plain(message)}", file=sys.stderr, flush=True)
