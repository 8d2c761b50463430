"""Read JSON Lines as they arrive, and write them again with more fields."""

import json
from collections.abc import Iterator
from typing import IO, Any

from xpod.stream import EventError

_LONGEST_LINE = 2**20


def read_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each line as it arrives; of one that is too long, only the start."""
    while line := stream.readline(_LONGEST_LINE + 1):
        yield line
        while len(line) > _LONGEST_LINE and not line.endswith(b"\n"):
            line = stream.readline(_LONGEST_LINE + 1)


def decode(line: bytes) -> str:
    """Return a line's text, without the space around it."""
    if len(line) > _LONGEST_LINE:
        raise EventError(f"It is longer than {_LONGEST_LINE:,} bytes, and was cut there.")
    try:
        return line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise EventError("It is not UTF-8, which JSON Lines must be.") from None


def parse(text: str) -> dict[str, Any]:
    """Return the object that a line holds."""
    try:
        event = json.loads(text)
    except json.JSONDecodeError as error:
        raise EventError(f"It is not JSON. {error.msg}: column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise EventError("It is nested too deeply, or a number has too many digits.") from None
    if not isinstance(event, dict):
        raise EventError('It is not a JSON object such as {"heat": 20.5}.')
    return event


def quoted(line: bytes, name: str) -> str:
    """Return a JSON object whose one field holds a line as text."""
    return json.dumps({name: line.rstrip(b"\r\n").decode(errors="backslashreplace")})


def extended(text: str, fields: str) -> str:
    """Add fields to the text of an object. It is not parsed, so its numbers keep every digit."""
    if not text.isprintable():
        text = "".join(map(_harmless, text))
    start = text[:-1].rstrip()
    return f"{start}{'' if start == '{' else ', '}{fields}}}\n"


def _harmless(character: str) -> str:
    """Spell a character of valid JSON so that it has no effect on a terminal."""
    if character in "\t\r":  # these can only stand between values
        return " "
    return character if character.isprintable() else json.dumps(character)[1:-1]
