"""Turn the records of older files into today's, so that no other module knows an old format.

To change what a class saves, add a function here under the name that the class had in format 1.
It gets the old fields and returns the new record, which may be of another class. Inner records
are migrated before the one that holds them, and one without a migration stays as it is. The
loader then builds and checks the result like any other file.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

FORMAT_VERSION = 2

Fields: TypeAlias = dict[str, Any]


class Record(NamedTuple):
    """A saved object before it is built: the name given to `saved_as`, and its fields."""

    name: str
    fields: Fields


Migration: TypeAlias = Callable[[Fields], Record]
_MIGRATIONS: dict[tuple[int, str], Migration] = {}


def migrate(record: Record, version: int) -> Record:
    """Return today's form of a record from a file of this format version."""
    for step in range(version, FORMAT_VERSION):
        if migration := _MIGRATIONS.get((step, record.name)):
            record = migration(record.fields)
    return record


def migrates(name: str, version: int = 1) -> Callable[[Migration], Migration]:
    """Register the function that takes a record from `version` to the next one."""

    def register(migration: Migration) -> Migration:
        _MIGRATIONS[version, name] = migration
        return migration

    return register
