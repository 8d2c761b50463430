"""PyTorch's tensors. The tests that take the xp fixture run on them too."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod import functional
from xpod.data.inputs import as_rows

torch = pytest.importorskip("torch")
STEPWISE = "rshash", "eif", "iforest", "ecod", "hbos", "copod", "loda", "inne", "eif-sparse"


@pytest.fixture
def X(rng):
    return torch.from_numpy(rng.standard_normal((300, 9), np.float32))


def test_xpod_does_not_load_torch():
    code = (
        "import sys, xpod; xpod.KNNDetector(1).fit([[0], [1]]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_kernels_read_a_tensor_in_place(X):
    assert np.shares_memory(as_rows(X.requires_grad_()).block(0, 9), X.detach().numpy())


@pytest.mark.filterwarnings("ignore:.*rows were flagged")
@pytest.mark.parametrize("name", VARIANTS)
def test_half_precision_that_requires_a_gradient(name, X):
    for dtype in torch.bfloat16, torch.float16:
        rows = X.to(dtype).requires_grad_()
        plain = rows.detach().float().numpy()
        detector, expected = VARIANTS[name]().fit(rows), VARIANTS[name]().fit(plain)
        assert_array_equal(detector.decision_scores_.numpy(), expected.decision_scores_)
        scores = detector.decision_function(rows)
        assert_array_equal(scores.detach().numpy(), expected.decision_function(plain))
        assert_array_equal(detector.predict(rows).numpy(), expected.predict(plain))
    assert torch.autograd.grad(scores.sum(), rows)[0].isfinite().all()


@pytest.mark.parametrize("name", VARIANTS)
def test_gradients_match_differences(name, X):
    detector = VARIANTS[name]().fit(X.double())
    rows, step = (X[:40].double() * 1.1 + 0.01).requires_grad_(), 1e-7 * X[40:80].double()
    weights = torch.arange(40.0, dtype=torch.float64)
    with xpod.config_context(working_memory=1):  # several blocks
        (gradient,) = torch.autograd.grad(detector.decision_function(rows), rows, weights)
    with torch.no_grad():
        change = detector.decision_function(rows + step) - detector.decision_function(rows - step)
    assert_allclose((gradient * step).sum(1) * 2e7, weights * change * 1e7, rtol=1e-4, atol=1e-4)
    assert bool(gradient.any()) == (name not in STEPWISE)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_array_api_form(name, X):
    detector = VARIANTS[name]().fit(X)
    expected = detector.decision_function(X + 0.5).numpy()
    with xpod.config_context(fused=False):
        assert_parity(detector.decision_function(X + 0.5).numpy(), expected)


def test_second_derivatives_and_torch_func(X):
    model, rows = functional.fit_mahalanobis(X), X[:3].double().requires_grad_()
    assert torch.autograd.gradgradcheck(lambda rows: functional.score(model, rows), rows)
    (expected,) = torch.autograd.grad(functional.score(model, rows).sum(), rows)
    assert_allclose(
        torch.func.grad(lambda rows: functional.score(model, rows).sum())(rows.detach()), expected
    )


def test_a_graph_holds_the_rows_alone(X):
    detector, saved = xpod.KNNDetector().fit(X), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, None.__eq__):
        detector.decision_function(X.requires_grad_())
    assert [tensor.shape for tensor in saved] == [X.shape]


def test_the_callers_modes_change_no_result(rng):
    X = torch.from_numpy(rng.standard_normal((300, 128), np.float32)).requires_grad_()
    expected = xpod.PCADetector(method="mahalanobis").fit(X).decision_function(X)
    with torch.inference_mode():
        detector = xpod.PCADetector(method="mahalanobis").fit(X * 1)
    before = torch.backends.mkldnn.matmul.fp32_precision
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu"), xpod.config_context(fused=False):
            with torch.inference_mode():
                detector.predict(X)  # which keeps the model as tensors
            scores = detector.decision_function(X)
            (gradient,) = torch.autograd.grad(scores.sum(), X)
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = before
    assert_parity(scores.detach().numpy(), expected.detach().numpy())
    assert_allclose(gradient, torch.autograd.grad(expected.sum(), X)[0], atol=1e-5)


def test_a_bad_cell_is_named_and_a_detector_is_kept_without_torch(X, tmp_path):
    detector = xpod.KNNDetector().fit(X.bfloat16())
    assert b"torch" not in pickle.dumps(detector)
    xpod.save(detector, tmp_path / "model.xpod")
    assert xpod.load(tmp_path / "model.xpod").predict(X).equal(detector.predict(X))
    X[7, 2] = torch.inf
    with pytest.raises(ValueError, match="infinity at row 7, column 2"):
        detector.decision_function(X.bfloat16().requires_grad_())


@pytest.mark.parametrize("name", ["rshash", "knn", "mahalanobis"])
def test_cuda_tensors_reach_the_cuda_kernels_on_the_callers_stream(card, name, X):
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch on a GPU")
    expected = VARIANTS[name]().fit(X.bfloat16())
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # so the rows are not there yet for any other stream
        rows = X.pin_memory().cuda(non_blocking=True).bfloat16().requires_grad_()
        detector = VARIANTS[name]().fit(rows)
        traffic = card.traffic(lambda: detector.decision_function(rows * 2))
        (gradient,) = torch.autograd.grad(traffic.result.sum(), rows)
        assert traffic.kernels
        assert traffic.result.device == gradient.device == detector.labels_.device == rows.device
        scores = traffic.result.detach().cpu().numpy()
    assert_parity(scores, expected.decision_function(X.bfloat16() * 2).numpy())
