"""``xpod watch``: score JSON Lines from standard input as they arrive."""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xpod
from xpod.cli import json_lines
from xpod.cli.terminal import plain
from xpod.cli.watched_fields import FieldPicker
from xpod.registry import DETECTORS
from xpod.stream import Alarm, ByKey, EventError, QuantileThreshold, SlidingWindow, Verdict
from xpod.stream.keyed import MAX_KEYS

_MOST_NOTES = 50  # about fields, and as many about single lines
_DEFAULTS: dict[str, Any] = {
    "detector": "rshash",
    "window": 1000,
    "quantile": 0.99,
    "seed": 0,
    "features": None,
    "by": None,
    "max_keys": MAX_KEYS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""

    def add(name: str, summary: str, **options: Any) -> None:
        # The default is None, since only options that were given must match a saved state.
        parser.add_argument(
            _option(name), help=f"{summary} (default: {_DEFAULTS[name]})", **options
        )

    add("detector", "the batch detector", choices=DETECTORS)
    add("window", "how many of the latest events to learn from", type=int, metavar="N")
    add(
        "quantile", "raise an alarm from this quantile of recent scores on", type=float, metavar="Q"
    )
    add("seed", "the detector's random seed", type=int, metavar="N")
    parser.add_argument("--by", metavar="KEY", help="keep a model for each value of this field")
    add("max_keys", "with --by, the most models to keep", type=int, metavar="N")
    fields = parser.add_mutually_exclusive_group()
    fields.add_argument(
        "--features",
        nargs="+",
        metavar="NAME",
        help="fields to score (default: the first events' numbers, less IDs and clocks)",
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
    state, notes = _start(arguments), set[str]()

    def note(message: str) -> None:
        if message not in notes and len(notes) < _MOST_NOTES:
            notes.add(message)
            _say(message)

    picker, output = FieldPicker(state, arguments.ignore, note), _Output(arguments.prefix)
    n_scored = n_unscored = 0
    with _saving(state, arguments.state):
        for number, line in enumerate(json_lines.read_lines(sys.stdin.buffer), 1):
            readable, verdict = None, None
            try:
                if not (text := json_lines.decode(line)):
                    continue
                output.refuse_clash(event := json_lines.parse(text))
                readable = text
                verdict = picker.judge(event)
                n_scored += 1
            except EventError as error:
                if (n_unscored := n_unscored + 1) <= _MOST_NOTES:
                    _say(f"line {number} has no score: {error}")
            if not arguments.alarms_only or (verdict is not None and verdict.is_alarm):
                output.write(readable or output.quoted(line), verdict)
    if n_unscored:
        _say(f"{n_unscored:,} of {n_scored + n_unscored:,} lines have no score")
    if n_scored and not state.is_ready:
        _say("the input ended during the warm-up")
    return int(n_unscored > 0 and not n_scored)


class _Output:
    """Writes a line with its verdict, at once."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._names = prefix, [prefix + n for n in ("score", "alarm", "alarm_field")]
        self._score, self._alarm, self._field = map(json.dumps, self._names)

    def refuse_clash(self, event: dict[str, Any]) -> None:
        for name in self._names:
            if name in event:
                raise EventError(f"It has a field {name!r} already. Rename ours with --prefix.")

    def quoted(self, line: bytes) -> str:
        return json_lines.quoted(line, f"{self._prefix}line")

    def write(self, text: str, verdict: Verdict | None) -> None:
        fields = f"{self._score}: {'null' if verdict is None else verdict.score}, {self._alarm}: "
        if verdict is not None and verdict.is_alarm:
            fields += f"true, {self._field}: {json.dumps(verdict.field)}"
        else:
            fields += "false"
        sys.stdout.buffer.write(json_lines.extended(text, fields).encode())
        sys.stdout.buffer.flush()


def _start(arguments: argparse.Namespace) -> Alarm | ByKey:
    given = {name: value for name in _DEFAULTS if (value := getattr(arguments, name)) is not None}
    settings = _DEFAULTS | given
    for name, lowest in (("window", 2), ("seed", 0), ("max_keys", 1)):
        if settings[name] < lowest:
            raise ValueError(f"{_option(name)} must be at least {lowest}, got {settings[name]}.")
    if arguments.state is not None and arguments.state.exists():
        return _resume(arguments.state, given, arguments.ignore)
    if "max_keys" in given and "by" not in given:
        raise ValueError("--max-keys must come with --by.")
    if settings["by"] in (settings["features"] or ()):
        raise ValueError(f"--features must not name the key {settings['by']!r}.")
    detector = DETECTORS[settings["detector"]]()
    if "random_state" in detector.get_params():
        detector.set_params(random_state=settings["seed"])
    model = SlidingWindow(detector, settings["window"], features=settings["features"])
    alarm = model | QuantileThreshold(settings["quantile"], max(100, model.window_size // 2))
    return alarm if settings["by"] is None else ByKey(alarm, settings["by"], settings["max_keys"])


def _resume(path: Path, given: dict[str, Any], ignored: list[str]) -> Alarm | ByKey:
    state: Alarm | ByKey = xpod.load(path)
    alarms = [state.model, *state.models_.values()] if isinstance(state, ByKey) else [state]
    if not all(isinstance(a, Alarm) and isinstance(a.model, SlidingWindow) for a in alarms):
        raise ValueError(f"{path} holds a {type(state).__name__}, not the state of xpod watch.")
    model, names = alarms[0].model, {cls: name for name, cls in DETECTORS.items()}
    saved: dict[str, Any] = {
        "detector": names.get(type(model.detector)),
        "window": model.window_size,
        "quantile": alarms[0].threshold.quantile,
        "seed": getattr(model.detector, "random_state", given.get("seed")),
        "features": model.features_ and list(model.features_),
        "by": None,
        "max_keys": None,
    }
    if isinstance(state, ByKey):
        state.max_keys = max(state.max_keys, given.get("max_keys", 0))  # it may be raised
        saved |= {"by": state.key, "max_keys": state.max_keys}
    clashes = [
        f"no {_option(name)}" if saved[name] is None else f"{_option(name)} {saved[name]}"
        for name, value in given.items()
        if value != saved[name]
    ]
    scored = {name for alarm in alarms for name in alarm.model.features_ or ()}
    clashes += [f"the feature {name!r}" for name in ignored if name in scored]
    if clashes:
        raise ValueError(f"{path} was made with {clashes[0]}. Keep to that, or name another file.")
    if not model.fences:
        _say(f"{path} scores as release 0.1.0 did. Name a new file to catch jumps in one field")
    return state


@contextmanager
def _saving(state: Alarm | ByKey, path: Path | None) -> Iterator[None]:
    """Save however the block ends: also on Ctrl-C, or when a service manager stops it."""
    if path is None:
        yield
        return
    xpod.save(state, path)  # find out now, not after hours, if that cannot be done
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        xpod.save(state, path)


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _say(message: str) -> None:
    print(f"xpod: {plain(message)}", file=sys.stderr, flush=True)
