"""Model files: arrays and JSON in one safetensors file, with no pickle."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from xpod._typing import HostArray
from xpod.files import replacing
from xpod.saving.encoding import decode, encode
from xpod.saving.migrations import FORMAT_VERSION


class ModelFileError(ValueError):
    """A file is not a whole xpod model that this release can read."""


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a detector, pipeline, stream model or model record to one file.

    An existing file is replaced only once the new one is complete. The ``backend``
    parameter is not saved, so the file opens anywhere.

    Examples
    --------
    >>> import tempfile, xpod
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xpod.save(xpod.KNNDetector(1).fit([[0], [1], [3]]), f"{folder}/model.xpod")
    ...     xpod.load(f"{folder}/model.xpod").decision_function([[10]])
    array([7.])
    """
    tree, arrays = encode(obj)
    content = json.dumps(tree, allow_nan=False, separators=(",", ":"))
    metadata = {
        "xpod_format": str(FORMAT_VERSION),
        "content": content,
        "sha256": _digest(content, arrays),
    }
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run.

    Raises
    ------
    ModelFileError
        If the file is cut short, altered, of another kind, or from a newer release.
    """
    Path(path).open("rb").close()  # the system names a missing file better than safetensors
    try:
        with safetensors.safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            version = _known_version(metadata.get("xpod_format", ""), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ModelFileError(
            f"{path} is not an xpod model file, or it is cut short or damaged ({error})."
        ) from None
    content = metadata.get("content", "")
    if metadata.get("sha256") != _digest(content, arrays):
        raise ModelFileError(f"{path} is damaged or was altered: its checksum does not match.")
    try:
        return decode(json.loads(content), arrays, version)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{path} does not hold a valid model: {error}") from error


def _known_version(version: str, path: str | os.PathLike[str]) -> int:
    if not version.isdecimal():
        raise ModelFileError(f"{path} is a safetensors file, but not an xpod model.")
    if not 1 <= float(version) <= FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this release of xpod reads versions "
            f"1 to {FORMAT_VERSION}. Open it with a newer release."
        )
    return int(version)


def _digest(content: str, arrays: dict[str, HostArray]) -> str:
    digest = hashlib.sha256(content.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}:{array.dtype.str}:{list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()
