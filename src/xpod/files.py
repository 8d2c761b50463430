"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new file beside `path`, which takes its place if the block ends without an error."""
    target = Path(path).resolve()  # a link goes on pointing at the file
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write to {path}: it is a folder or a device, not a file.")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)) or os.fspath(path) in str(error):
            raise
        if error.errno is None:
            raise OSError(f"Cannot write to {path}: {error}") from None
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
