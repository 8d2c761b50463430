import contextlib
import copy
import json

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import safetensors.numpy

import xpod
from tests.auto.conftest import fitted, make_orders, unlabelled
from xpod.saving import _digest
from xpod.saving.encoding import encode


def saved_size(detector, path):
    xpod.save(detector.to_pipeline(compute_embedding=True), path)
    return path.stat().st_size


def test_a_saved_pipeline_does_what_the_detector_does(on_orders, tmp_path, convert):
    made = xpod.UnsupervisedPipeline.from_anomaly_detector(on_orders, metadata={"by": ["me"]})
    xpod.save(made, tmp_path / "p")
    pipeline, new = xpod.load(tmp_path / "p"), make_orders(100, seed=1)
    assert unlabelled(pipeline.explain_rows(convert(new))) == unlabelled(
        on_orders.explain_rows(new)
    )
    assert pipeline.explain() == on_orders.explain()
    assert pipeline.metadata == {"by": ["me"]}


def test_a_row_does_not_depend_on_its_batch(on_orders, orders):
    orders.loc[3, ["amount", "items", "city"]] = 1e4, 1000, "Xanadu"
    whole = on_orders.explain_rows(orders)
    assert on_orders.explain_rows(orders[3:4]) == whole[3:4]
    with xpod.config_context(working_memory=0.01):
        assert on_orders.explain_rows(orders[::-1]) == whole[::-1]


def test_assess(on_orders, orders):
    pipeline = on_orders.to_pipeline()
    with xpod.config_context(working_memory=0.01):
        scores, labels, reasons = pipeline.assess(orders)
    np.testing.assert_array_equal(scores, on_orders.decision_function(orders))
    np.testing.assert_array_equal(labels, on_orders.predict(orders))
    np.testing.assert_array_equal(reasons != "", labels)
    np.testing.assert_array_equal(pipeline.reasons(orders, labels), reasons)
    with pytest.raises(ValueError, match="600 rows, but labels"):
        pipeline.reasons(orders, labels[1:])


@pytest.mark.parametrize("name", [None, "knn", "lof", "ecod"])
def test_size_does_not_grow_with_the_rows(rng, tmp_path, name):
    config = {} if name is None else {"mode": "single", "detector_name": name}
    small, large = (fitted(rng.normal(size=(n, 2)), **config) for n in (4096, 30_000))
    assert saved_size(large, tmp_path / "p") < 1.01 * saved_size(small, tmp_path / "p")


def test_dask_frames(on_orders, orders):
    pipeline = on_orders.to_pipeline(compute_embedding=True)
    frame = dd.from_pandas(orders, npartitions=4)
    frame, orders = frame[frame.order_id > 7_000_200], orders[201:]  # one partition is empty

    def refuse(*_, **__):
        raise AssertionError("computed")

    methods = [getattr(pipeline, n) for n in ("decision_function", "predict", "normalized_score")]
    with dask.config.set(scheduler=refuse):
        lazy = [method(frame) for method in methods]
    for method, result in zip(methods, lazy, strict=True):
        np.testing.assert_array_equal(result.compute(), method(orders))
    np.testing.assert_allclose(pipeline.embed(frame).compute(), pipeline.embed(orders))
    assert pipeline.explain_rows(frame) == pipeline.explain_rows(orders)
    np.testing.assert_array_equal(pipeline.assess(frame).reasons, pipeline.assess(orders).reasons)


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_dask_arrays(rng, preprocessor):
    X = rng.normal(size=(300, 4))
    lazy = da.from_array(X, chunks=(100, 2))
    scores = fitted(lazy, preprocessor).decision_function(lazy)
    assert scores.chunks == ((100, 100, 100),)
    np.testing.assert_array_equal(scores.compute(), fitted(X, preprocessor).decision_function(X))


@pytest.mark.parametrize("preprocessor", ["default", None])
def test_the_map_separates_clusters(rng, preprocessor):
    X = rng.normal(size=(400, 6))
    X[:200, :4] += 10
    detector = fitted(X, preprocessor)
    places = detector.to_pipeline(compute_embedding=True).embed(X)
    assert places.shape == (400, 2)
    assert abs(np.sign(places[:200, 0]).sum() - np.sign(places[200:, 0]).sum()) == 400
    own = detector.to_pipeline(compute_embedding=True, X_for_embedding=X[:200]).embed(X[:200])
    np.testing.assert_allclose(own.mean(axis=0), 0, atol=1e-12)
    with pytest.raises(ValueError, match="compute_embedding=True"):
        detector.to_pipeline().embed(X)


def test_set_backend_leaves_the_detector_alone(on_orders):
    pipeline = on_orders.to_pipeline().set_backend("jax")
    assert (pipeline.backend, on_orders.to_pipeline().backend) == ("jax", None)
    with pytest.raises(ValueError, match="backend must be"):
        pipeline.set_backend("tpu")


def places_in(tree, path=()):
    """Yield the path of each value of a saved tree, outside the detectors' own states."""
    yield path
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            if key not in ("record.lesinn", "record.knn", "record.rshash", "summary"):
                yield from places_in(tree[key], (*path, key))


@pytest.mark.parametrize("wrong", [None, "x", -1, [], {"array": "extra"}])
def test_a_forged_file_is_refused_or_works(tmp_path, mode, wrong):
    orders = make_orders(60)[["placed", "amount", "km", "city"]]
    detector = fitted(orders, mode=mode, **{"detector_name": "lesinn"} if mode == "single" else {})
    tree, arrays = encode(detector.to_pipeline(compute_embedding=True))
    arrays["extra"] = np.ones(1)
    for *parents, last in list(places_in(tree))[1:]:
        forged = node = copy.deepcopy(tree)
        for key in parents:
            node = node[key]
        node[last] = wrong
        content = json.dumps(forged)
        metadata = {"xpod_format": "2", "content": content, "sha256": _digest(content, arrays)}
        (tmp_path / "p").write_bytes(safetensors.numpy.save(arrays, metadata))
        with contextlib.suppress(xpod.ModelFileError):
            pipeline = xpod.load(tmp_path / "p")
            assert pipeline.assess(orders[:20]).scores.shape == (20,)
            assert last == "projection" or pipeline.embed(orders[:1]).shape == (1, 2)
