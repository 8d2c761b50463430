"""A detector as an ONNX model, recorded from the Array API form of its `score`."""

import json
from typing import Any

import numpy as np

from xpod.backends import backend_for
from xpod.backends.base import FLOAT32, FLOAT64
from xpod.detectors.base import TableDetector
from xpod.detectors.contract import refuse_pythresh
from xpod.engine.model import Model, arrays_of
from xpod.engine.placement import to_device
from xpod.engine.runners import runner_for

_MOST_BYTES = 2**31 - 2**24  # of a protobuf message, less the graph


def to_onnx(detector: TableDetector, *, dtype: Any = None) -> Any:
    """Return a fitted table detector as an ``onnx.ModelProto``.

    The input ``X`` has any number of rows. The outputs are ``score``, as `decision_function`
    gives it, and ``label``, as `predict` does. A row that is not finite scores NaN, with the
    label 1.

    Parameters
    ----------
    detector : a fitted table detector
        Its threshold is built in.
    dtype : "float32", "float64" or None, default None
        The type of ``X`` and ``score``. None: that of `decision_scores_`.

    Examples
    --------
    >>> import onnxruntime, xpod
    >>> model = xpod.to_onnx(xpod.KNNDetector(1).fit([[0], [1], [3]]))
    >>> session = onnxruntime.InferenceSession(model.SerializeToString())
    >>> [output.tolist() for output in session.run(["score", "label"], {"X": [[2.5], [10.0]]})]
    [[0.5, 7.0], [0, 1]]
    """
    try:
        import ndonnx

        from xpod.backends.ndonnx import score_in_blocks
    except ImportError as error:
        raise ImportError(
            "to_onnx needs ndonnx, which cannot be imported. "
            'In xpod\'s folder, run: pip install ".[onnx]"'
        ) from error
    model, dtype = _checked(detector, dtype)
    computed = dtype if model.scaling.suits_float32 else FLOAT64
    _check_size(model, computed)

    X = ndonnx.argument(shape=("rows", model.scaling.n_features), dtype=getattr(ndonnx, dtype.name))
    backend, wide = backend_for(X), getattr(ndonnx, computed.name)
    recorded = to_device(model, backend, computed)
    size = runner_for(backend).block_rows(model, model.scaling.n_features)
    scores = score_in_blocks(recorded.score, ndonnx.astype(X, wide), size)
    labels = ndonnx.astype(~(scores <= detector.threshold_), ndonnx.int64)
    exported = ndonnx.build({"X": X}, {"score": ndonnx.astype(scores, X.dtype), "label": labels})

    exported.producer_name, exported.doc_string = "xpod", repr(detector)
    for output in exported.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "rows"
    if hasattr(detector, "feature_names_in_"):
        exported.metadata_props.add(
            key="columns", value=json.dumps(list(detector.feature_names_in_))
        )
    return exported


def _checked(detector: Any, dtype: Any) -> tuple[Model, np.dtype[Any]]:
    if not isinstance(detector, TableDetector):
        raise TypeError(
            "to_onnx takes a table detector, such as an IsolationForestDetector or the "
            f"detector_ of a class in xpod.pyod, and not a {type(detector).__name__}."
        )
    model, scores = detector.model_, detector.decision_scores_
    refuse_pythresh(detector, "exported")
    if dtype is None:
        return model, backend_for(scores).float_of(scores)
    if dtype not in (FLOAT32, FLOAT64):
        raise ValueError(f"dtype must be 'float32', 'float64' or None, got {dtype!r}.")
    return model, np.dtype(dtype)


def _check_size(model: Model, dtype: np.dtype[Any]) -> None:
    size = sum(array.size * min(array.itemsize, dtype.itemsize) for array in arrays_of(model))
    if size > _MOST_BYTES:
        raise ValueError(
            f"This model takes {size / 2**30:.1f} GiB, and an ONNX file holds at most 2. "
            "Lower max_samples, or export it as float32."
        )
