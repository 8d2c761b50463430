"""``python -m tests.stream.test_saving`` writes the files that are missing from `FOLDER`."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from pyod.models.hbos import HBOS

import xpod
from tests.stream.following import events_of, follow, small_window
from xpod.savable import CLASSES
from xpod.stream import (
    ByKey,
    NullModel,
    QuantileThreshold,
    RandomModel,
    SlidingWindow,
    ThresholdModel,
)
from xpod.stream.budget import Budget
from xpod.stream.fences import Fences

FOLDER = Path(__file__).parent / "format_2"
MODELS = {
    "null": NullModel,
    "random": RandomModel,
    "threshold": lambda: ThresholdModel({"x0": 0.8}, -np.inf),
    "quantile": lambda: QuantileThreshold(0.8, 25, "x0"),
    "sliding_window": lambda: SlidingWindow(xpod.RSHashDetector(4, random_state=0), 24),
    "alarm": lambda: (
        SlidingWindow(xpod.KNNDetector(), 24, features=["x1", "x0"]) | QuantileThreshold(0.8, 15)
    ),
    "by_key": lambda: ByKey(small_window(16) | QuantileThreshold(0.8, 12), "x2"),
}
WITH_A_WINDOW = "sliding_window", "alarm", "by_key"
STEPS = np.arange(90)[:, None]
EVENTS = events_of(np.hstack([STEPS**2 * [37, 59] % 101 / 101, STEPS > 52]))
# Here x0 wanders and jumps twice, x1 has gaps, and x2 is a key.
WALK = np.sin(STEPS / 9) + np.isin(STEPS, [45, 58]) * 7
UNRULY = events_of(np.hstack([WALK, np.where(STEPS % 5, STEPS * 59 % 101, np.nan), STEPS % 2]))


def test_every_stream_class_has_a_case():
    assert {name for name in CLASSES if name.startswith("stream.")} == {
        f"stream.{name}" for name in [*MODELS, "budget", "fences"]
    }


@pytest.mark.parametrize(
    "path", sorted(FOLDER.parent.glob("format_*/*.xpod")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_file_of_any_release_continues(path, is_saved_again, tmp_path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), xpod.load(path)
    if is_saved_again:
        xpod.save(model, tmp_path / "model.xpod")
        model = xpod.load(tmp_path / "model.xpod")
    scores = follow(model, expected["events"])
    np.testing.assert_allclose(scores, expected["scores"], rtol=1e-9)


@pytest.mark.parametrize("cut", [0, 5, 23, 24, 50])
@pytest.mark.parametrize(
    "make",
    [
        *MODELS.values(),
        lambda: SlidingWindow(xpod.LeSiNNDetector(), 24),
        lambda: SlidingWindow(xpod.RSHashDetector(4, random_state=np.random.default_rng(0)), 24),
    ],
    ids=[*MODELS, "no seed", "generator"],
)
def test_a_saved_model_continues_exactly(make, cut, tmp_path):
    model = make()
    uninterrupted = follow(copy.deepcopy(model), EVENTS)
    scores = follow(model, EVENTS[:cut])
    xpod.save(model, tmp_path / "model.xpod")
    assert scores + follow(xpod.load(tmp_path / "model.xpod"), EVENTS[cut:]) == uninterrupted


@pytest.mark.parametrize("cut", [1, 24, 45, 46, 51])
@pytest.mark.parametrize("name", WITH_A_WINDOW)
def test_gaps_steps_and_the_budget_continue_exactly(name, cut, tmp_path):
    model = MODELS[name]()
    scores = follow(model, UNRULY[:cut])
    xpod.save(model, tmp_path / "model.xpod")
    scores += follow(xpod.load(tmp_path / "model.xpod"), UNRULY[cut:])
    assert scores == follow(MODELS[name](), UNRULY)


def test_the_rules_for_keys_and_arrays_are_saved(tmp_path):
    model = small_window()
    model.learn_one({"b": 1, "a": 2})
    xpod.save(model, tmp_path / "model.xpod")
    loaded = xpod.load(tmp_path / "model.xpod")
    with pytest.raises(ValueError, match="first event did not have"):
        loaded.learn_one({"a": 1, "b": 2, "c": 3})
    with pytest.raises(ValueError, match="which column is which"):
        loaded.learn_many(np.ones((1, 2)))


def test_a_pyod_detector_is_refused_by_name(tmp_path):
    with pytest.raises(TypeError, match="HBOS cannot be saved"):
        xpod.save(SlidingWindow(HBOS()), tmp_path / "model.xpod")


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("random", "generator", 3, "generator is missing"),
        ("quantile", "scores", np.full(5, np.nan), "not finite"),
        ("quantile", "scores", np.ones(26), "more scores than"),
        ("sliding_window", "window", np.ones((24, 2)), "wrong shape"),
        ("sliding_window", "window", np.full((24, 3), np.inf), "not finite"),
        ("sliding_window", "next_refresh", 50, "next_refresh must be"),
        ("sliding_window", "names", ["x0", "x0", "x1"], "distinct names"),
        ("sliding_window", "fitted", NullModel(), "of another kind"),
        ("sliding_window", "fitted", xpod.RSHashDetector(2).fit([[0], [1]]), "feature is missing"),
        ("sliding_window", "recent", np.ones((1, 3)), "wrong shape"),
        ("sliding_window", "fitted_on", np.ones((24, 2)), "wrong shape"),
        ("sliding_window", "fences", 3, "fences are of another kind"),
        ("sliding_window", "fences", Fences(*np.zeros((6, 2))), "fence is missing"),
        ("sliding_window", "fences", Fences(*-np.ones((6, 3))), "is negative"),
        ("alarm", "budget", 3, "budget is of another kind"),
        ("alarm", "budget", Budget(jump_bar=0.0), "out of range"),
        ("by_key", "models", {"a": NullModel()}, "of another kind"),
        ("alarm", "parameters", {"model": 1, "threshold": 2}, "needs a model"),
    ],
)
def test_an_altered_state_is_refused(name, field, value, message, monkeypatch, tmp_path):
    model = MODELS[name]()
    follow(model, EVENTS[:50])
    state = model._saved_state() | {field: value}
    monkeypatch.setattr(model, "_saved_state", lambda: state)
    xpod.save(model, tmp_path / "model.xpod")
    with pytest.raises(xpod.ModelFileError, match=message):
        xpod.load(tmp_path / "model.xpod")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in MODELS.items():
        if not (path := FOLDER / f"{name}.xpod").exists():
            model, events = make(), UNRULY if name in WITH_A_WINDOW else EVENTS
            follow(model, events[:50])
            xpod.save(model, path)
            continuation = {"events": events[50:70], "scores": follow(model, events[50:70])}
            path.with_suffix(".json").write_text(json.dumps(continuation) + "\n")
