import io
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import xpod
from xpod.cli import main
from xpod.stream import QuantileThreshold, SlidingWindow


@pytest.fixture
def watch(monkeypatch, capsys):
    """Run the command on lines, and return its status, output lines and messages."""

    def run(lines, *options):
        data = b"\n".join(line if isinstance(line, bytes) else line.encode() for line in lines)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status = main(["watch", *map(str, options)])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


@pytest.fixture
def lines(rng):
    X = rng.normal(size=(300, 2))
    X[250] = 9, -9
    return [json.dumps({"id": i, "host": "web", "a": a, "b": b}) for i, (a, b) in enumerate(X)]


@pytest.mark.parametrize("options", [[], ["--ignore", "id"], ["--features", "a", "b"]])
def test_each_event_comes_back_with_the_librarys_verdict(watch, lines, options):
    model = SlidingWindow(xpod.RSHashDetector(random_state=0), 1000, features=["a", "b"])
    alarm, expected = model | QuantileThreshold(0.99, 500), []
    for event in map(json.loads, lines):
        score, is_alarm = alarm.score_then_learn(event)
        expected.append(event | {"score": score, "alarm": is_alarm})
    status, out, _ = watch(lines, *options)
    assert (status, list(map(json.loads, out))) == (0, expected)
    assert expected[250]["alarm"]
    _, out, _ = watch(lines, *options, "--alarms-only")
    assert list(map(json.loads, out)) == [event for event in expected if event["alarm"]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"id": 1, "a": ', "not JSON"),
        ("[1, 2]", "not a JSON object"),
        (b'{"host": "\xe9"}', "not UTF-8"),
        ('{"id": 1, "a": 1}', "lacks the features ['b']"),
        ('{"id": 1, "a": 1, "b": null}', "'b' must be a finite number, got None"),
        ('{"id": 1, "a": NaN, "b": 1}', "'a' must be a finite number"),
        ('{"id": 1, "a": "1.5", "b": 1}', "got '1.5'"),
        ('{"id": 1, "a": 1, "b": 1, "score": 3}', "--prefix"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('{"a": ' + "9" * 5000 + "}", "too many digits", id="digits"),
        pytest.param("x" * 3_000_000, "longer than", id="long"),
    ],
)
def test_a_bad_line_is_reported_and_changes_nothing(watch, lines, bad, message):
    status, out, err = watch([*lines[:40], "", bad, *lines[40:70]])
    assert (status, out) == watch(lines[:70])[:2]
    (report,) = [line for line in err.splitlines() if line.startswith("xpod: line ")]
    assert report.startswith("xpod: line 42 skipped: ")
    assert message in report
    assert "skipped 1 of 71 lines" in err


def test_it_fails_only_if_no_line_could_be_scored(watch):
    assert watch([]) == (0, [], "")
    assert watch(["a,b", "1,2"])[0] == 1
    status, out, err = watch(['{"a": "1"}', '{"b": NaN}', '{"c": 1}'])
    assert (status, len(out)) == (0, 1)
    assert "line 1 skipped: It has no field that holds a number" in err
    assert "scoring 'c'" in err
    assert "ended during the warm-up" in err


def test_fields_that_are_not_scored_are_named_once(watch):
    _, out, err = watch(['{"a": 1, "b": null}', *['{"a": 1, "b": 2}'] * 3], "--ignore", "di")
    assert len(out) == 4
    assert "scoring 'a'; passing on 'b'" in err
    assert "--ignore names 'di'" in err
    assert err.count("not scoring 'b'") == 1


def test_ids_and_clocks_are_left_out_even_across_a_restart(watch, tmp_path):
    events = [{"id": i, "time": 1.7e9 + i / 8, "ramp": i / 8, "load": i % 5} for i in range(60)]
    lines, state = list(map(json.dumps, events)), ("--state", tmp_path / "state.xpod")
    first = watch(lines[:20], *state)[1]
    _, rest, err = watch(lines[20:], *state)
    assert first + rest == watch(lines, "--features", "load", "ramp")[1]
    assert err.count("not scoring 'id', 'time': rising like an ID") == err.count("not scoring") == 1
    assert "not scoring" not in watch([json.dumps({"only": i}) for i in range(60)])[2]


def test_an_event_keeps_its_text_and_cannot_drive_a_terminal(watch):
    line = '\ufeff{"a":\t0.10000000000000000001,"score":7,"n\\u001b[2J":"é\x9b\u202e\U000e0001"}\r'
    _, (out,), err = watch([line], "--prefix", "x_")
    assert out.startswith('{"a": 0.10000000000000000001,"score":7,')
    assert json.loads(out) == json.loads(line[1:]) | {"x_score": 0.0, "x_alarm": False}
    assert "é" in out
    assert (out + err.replace("\n", "")).isprintable()


def test_a_state_file_continues_the_run(watch, lines, tmp_path):
    options = "--detector", "knn", "--window", 60, "--ignore", "id"
    state = "--state", tmp_path / "state.xpod"
    parts = watch([], *options, *state)[1] + watch(lines[:110], *options, *state)[1]
    assert parts + watch(lines[110:], *options, *state)[1] == watch(lines, *options)[1]

    saved = state[1].read_bytes()
    for clash, message in [(["--window", 99], "--window 60"), (["--ignore", "a"], "feature 'a'")]:
        status, out, err = watch(lines, *clash, *state)
        assert (status, out, state[1].read_bytes()) == (1, [], saved)
        assert message in err


def test_a_state_file_of_no_use_stops_the_run_at_once(watch, lines, tmp_path):
    xpod.save(xpod.KNNDetector(), tmp_path / "other.xpod")
    for name, message in [("other.xpod", "holds a KNNDetector"), ("no/folder", "No such file")]:
        status, out, err = watch(lines, "--state", tmp_path / name)
        assert (status, out) == (1, [])
        assert message in err


@pytest.mark.parametrize("option", [["--window", 1], ["--seed", -1], ["--quantile", 95]])
def test_a_bad_option_is_named(watch, lines, option):
    status, out, err = watch(lines, *option)
    assert (status, out) == (1, [])
    assert f"{option[0][2:]} must" in err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_it_answers_as_lines_arrive_and_saves_when_stopped(tmp_path):
    command = [sys.executable, "-m", "xpod", "watch", "--state", tmp_path / "state.xpod"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        for value in np.arange(5.0):
            print(json.dumps({"a": value}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["a"] == value
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert xpod.load(tmp_path / "state.xpod").model.n_learnt == 5
