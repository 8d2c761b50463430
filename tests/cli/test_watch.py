import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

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
        score, is_alarm = verdict = alarm.score_then_learn(event)
        named = {"alarm_field": verdict.field} if is_alarm else {}
        expected.append(event | {"score": score, "alarm": is_alarm} | named)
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
        ('{"id": 1, "a": 1, "b": 1, "score": 3}', "--prefix"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('{"a": ' + "9" * 5000 + "}", "too many digits", id="digits"),
        pytest.param("x" * 3_000_000, "longer than", id="long"),
    ],
)
def test_a_bad_line_is_passed_on_as_text_and_changes_nothing(watch, lines, bad, message):
    status, out, err = watch([*lines[:40], "", bad, *lines[40:70]])
    text = bad if isinstance(bad, str) else bad.decode(errors="backslashreplace")
    assert json.loads(out.pop(40)) == {"line": text[: 2**20 + 1], "score": None, "alarm": False}
    assert (status, out) == watch(lines[:70])[:2]
    (report,) = [line for line in err.splitlines() if line.startswith("xpod: line ")]
    assert report.startswith("xpod: line 42 has no score: ")
    assert message in report
    assert "1 of 71 lines have no score" in err


@pytest.mark.parametrize("options", [[], ["--features", "a", "b"]])
def test_a_gap_loses_no_event_and_hides_no_value(watch, lines, options):
    gaps = ["", ', "b": null', ', "b": NaN', ', "b": "error"', ', "b": [1]', ', "b": 0']
    gross = ["1e6", "-1e7", "1e999", "-Infinity", "9" * 400, "1e8"]
    for at, value, gap in zip(range(100, 220, 20), gross, gaps, strict=True):
        lines[at] = f'{{"a": {value}{gap}}}'
    lines[230:233] = "{}", '{"a": null, "b": "error"}', '{"id": 232}'
    status, out, err = watch(lines, *options)
    events = list(map(json.loads, out))
    assert (status, len(events)) == (0, len(lines))
    assert [event["alarm_field"] for event in events[100:220:20]] == ["a"] * 6
    assert events[230:233] == [
        json.loads(x) | {"score": None, "alarm": False} for x in lines[230:233]
    ]
    assert err.count("'b' does not always hold a number") == 1


@pytest.mark.parametrize(
    ("start", "count"), [({"b": None}, 1), ({"b": None}, 40), ({}, 20), ({"b": "error"}, 20)]
)
def test_a_field_without_a_number_at_the_start_is_still_scored(watch, lines, start, count):
    lines[:count] = (json.dumps({"a": json.loads(line)["a"]} | start) for line in lines[:count])
    lines[200] = '{"a": 0, "b": 1e6}'
    assert json.loads(watch(lines, "--ignore", "id")[1][200])["alarm_field"] == "b"


def test_it_fails_only_if_no_line_could_be_scored(watch):
    assert watch([]) == (0, [], "")
    status, out, err = watch(["a,b"] * 500)
    assert (status, len(out)) == (1, 500)
    assert len(err.splitlines()) == 51
    status, out, err = watch(['{"a": "1"}', '{"b": NaN}', '{"c": 1}'])
    assert (status, [json.loads(line)["score"] for line in out]) == (0, [None, None, 0.0])
    assert "line 1 has no score: It has no field that holds a number" in err
    assert "scoring 'c'" in err
    assert "ended during the warm-up" in err


def test_fields_that_are_not_scored_are_named_once(watch):
    early, late = ['{"a": 1, "b": null, "c": "x"}', '{"a": 1, "b": "x"}'], ['{"a": 1, "d": 2}'] * 3
    _, _, err = watch([*early, *['{"a": 1}'] * 40, *late], "--ignore", "di")
    assert "scoring 'a', 'b'; passing on 'c'" in err
    assert "--ignore names 'di'" in err
    assert err.count("not scoring 'b'") == err.count("not scoring 'd'") == 1


@pytest.fixture
def sites(rng):
    """Two sites with their own levels and fields take turns."""
    events = []
    for step, (a, b, c) in enumerate(rng.normal([0, 100, 5], 1, (150, 3))):
        events += [{"site": "north", "id": step, "heat": a}, {"site": 7, "heat": b, "flow": c}]
    events[280]["heat"] = 100
    return list(map(json.dumps, events))


def test_each_key_is_judged_by_itself(watch, sites):
    _, out, err = watch(sites, "--by", "site")
    assert [out[0::2], out[1::2]] == [watch(sites[at::2], "--ignore", "site")[1] for at in (0, 1)]
    assert json.loads(out[280])["alarm_field"] == "heat"
    assert "not scoring 'id'" in err


@pytest.mark.parametrize("cut", [0, 9, 200])
def test_a_state_file_continues_every_key(watch, sites, cut, tmp_path):
    state = "--state", tmp_path / "state.xpod"
    parts = watch(sites[:cut], "--by", "site", *state)[1] + watch(sites[cut:], *state)[1]
    assert parts == watch(sites, "--by", "site")[1]
    assert "made with --by site" in watch(sites, "--by", "id", *state)[2]


def test_an_event_without_a_usable_key_is_passed_on(watch, tmp_path):
    keys = ['"a"', '"b"', '"c"', "null", "[1]", '"a"']
    lines = [*(f'{{"k": {key}, "v": 1}}' for key in keys), '{"v": 1}']
    options = "--by", "k", "--state", tmp_path / "state.xpod", "--max-keys"
    _, out, err = watch(lines, *options, 2)
    assert [json.loads(line)["score"] for line in out] == [0, 0, None, None, None, 0, None]
    assert "the limit of 2 keys is reached" in err
    assert json.loads(watch(lines, *options, 3)[1][2])["score"] == 0


def test_a_state_of_the_first_release_goes_on(watch, tmp_path):
    sample = Path(__file__).parents[1] / "stream" / "format_1" / "alarm.xpod"
    expected = json.loads(sample.with_suffix(".json").read_text())
    state = "--state", shutil.copy(sample, tmp_path)
    _, out, err = watch(map(json.dumps, expected["events"]), *state)
    assert [json.loads(line)["alarm"] for line in out] == [s == 1 for s in expected["scores"]]
    assert "scores as release 0.1.0 did" in err
    assert "made with no --by" in watch([], "--by", "x2", *state)[2]


def test_ids_and_clocks_are_left_out_even_across_a_restart(watch, tmp_path):
    events = [
        {"id": i, "time": 1.7e9 + i / 8, "day": 1 + i // 24, "ramp": i / 8, "load": i % 5}
        for i in range(60)
    ]
    lines, state = list(map(json.dumps, events)), ("--state", tmp_path / "state.xpod")
    first = watch(lines[:20], *state)[1]
    _, rest, err = watch(lines[20:], *state)
    assert first + rest == watch(lines, "--features", "load", "ramp")[1]
    assert err.count("not scoring 'id', 'day', 'time': like an ID") == err.count("not scoring") == 1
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


@pytest.mark.parametrize(
    "option",
    [
        ["--window", 1],
        ["--seed", -1],
        ["--quantile", 95],
        ["--max-keys", 3],
        ["--features", "a", "--by", "a"],
    ],
)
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
