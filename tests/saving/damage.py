"""Model files as a faulty writer would leave them: wrong inside, with a matching checksum."""

import numpy as np
import safetensors.numpy

from xpod import saving

CORRUPTIONS = [
    lambda a: a[..., :-1] if a.ndim else a[None],
    lambda a: a[:-1] if a.ndim else a[None],
    lambda a: a.reshape(-1)[:0],
    lambda a: a + 2**30,
    lambda a: a * 0 - 7,
    lambda a: a * 0,
    lambda a: a.astype(np.int32 if a.dtype.kind == "f" else np.float64),
    lambda a: a.astype(np.float32),
    lambda a: a * np.nan,
]


def rewrite(path, change):
    """Alter a file by ``change(metadata, arrays)``."""
    with safetensors.safe_open(path, framework="np") as file:
        metadata = file.metadata()
    arrays = safetensors.numpy.load_file(path)
    change(metadata, arrays)
    metadata["sha256"] = saving._digest(metadata["content"], arrays)
    path.write_bytes(safetensors.numpy.save(arrays, metadata))


def with_each_array_spoilt(source, path, corruptions=CORRUPTIONS):
    """Write each spoilt copy of `source` to `path` in turn, and yield the array's key."""
    whole = source.read_bytes()
    for key in safetensors.numpy.load(whole):
        for corrupt in corruptions:

            def change(_, arrays, key=key, corrupt=corrupt):
                arrays[key] = np.array(corrupt(arrays[key]))

            path.write_bytes(whole)
            rewrite(path, change)
            yield key
