import base64
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import xpod
from xpod import report
from xpod.timeseries import TimeSeriesDetector

NASTY = '<img src=x onerror="alert(1)"> $\\bad$ 東京\x07'


def fitted(X, **options):
    return xpod.AnomalyDetector(xpod.AnomalyConfig("single", "pca"), **options).fit(X)


def pictures(page):
    """The page's plots, which must be well-formed."""
    found = re.findall(r'base64,([^"]+)"', page)
    return [ElementTree.fromstring(base64.b64decode(each)) for each in found]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def table(rng):
    kg = rng.normal(70, 5, 400)
    kg[7] = 700
    names = [f"n{i}" for i in range(400)]
    return pl.DataFrame({"name": names, "kg": kg, NASTY: rng.choice(["a", NASTY], 400)})


@pytest.fixture
def wave(rng):
    values = np.sin(np.arange(20_000) / 8) + rng.normal(0, 0.05, 20_000)
    values[12_345] = 9
    return values


@pytest.mark.parametrize("far", [5, 1e12])
def test_the_histogram_splits_at_the_threshold(far, rng, ax):
    X = rng.normal(size=(1000, 3))
    X[0] = far
    detector = fitted(X)
    usual, flagged = (bars.get_data() for bars in report.plot_scores(detector, ax=ax).patches)
    threshold = detector.result_.decision_threshold
    assert (usual.values.sum(), flagged.values.sum()) == (950, 50)
    assert usual.edges[-1] == pytest.approx(threshold) == ax.lines[0].get_xdata()[0]
    assert flagged.edges[-1] >= detector.result_.scores.max() * (1 - 1e-9)


def test_the_sweep_marks_the_fit(table, ax):
    detector = fitted(table)
    curve, mark = report.plot_sweep(detector, ax=ax).lines
    assert (np.diff(curve.get_ydata()) <= 0).all()
    assert mark.get_xydata().tolist() == [[0.05, detector.result_.decision_threshold]]


def test_the_map_leads_with_the_highest_row(table, ax):
    detector = fitted(table)
    usual, flagged = (c.get_offsets() for c in report.plot_map(detector, table, ax=ax).collections)
    assert (len(usual), len(flagged)) == (380, 20)
    place = detector.to_pipeline(compute_embedding=True).embed(table[7])
    np.testing.assert_allclose(flagged[:1], place)
    with pytest.raises(ValueError, match="the 400 rows that were fitted, but has 5"):
        report.plot_map(detector, table[:5], ax=ax)


def test_without_axes_a_plot_goes_to_pyplot(table):
    pyplot.switch_backend("agg")
    assert report.plot_scores(fitted(table)).figure is pyplot.gcf()
    pyplot.close("all")


def test_the_page_is_whole_inert_and_repeatable(table, tmp_path):
    detector, paths = fitted(table), [tmp_path / "a.html", tmp_path / "b.html"]
    for path in paths:
        report.write_table_report(detector, table, path, title=NASTY, caveats=["Mind this."])
    page, again = (path.read_text("utf-8") for path in paths)
    assert page == again
    assert len(pictures(page)) == page.count("<img") == 3
    assert not re.search(r'<script|href=|src="(?!data:)', page)
    assert all(text in page for text in ("20 of 400 rows", "kg = 700", "identifier", "Mind this."))
    assert '<td class="number odd">700</td>' in page


def test_a_column_can_be_kept_off_the_page(table, tmp_path):
    report.write_table_report(fitted(table), table, tmp_path / "a.html", shown=table.drop("name"))
    assert "n7<" not in (tmp_path / "a.html").read_text("utf-8")


def test_a_page_on_many_rows_is_small(rng, tmp_path):
    X = rng.normal(size=(100_000, 2))
    report.write_table_report(fitted(X, preprocessor=None), X, tmp_path / "a.html")
    assert (tmp_path / "a.html").stat().st_size < 500_000


@pytest.mark.filterwarnings("ignore:.*flagged instead")
@pytest.mark.parametrize("n_rows", [4, 60])
def test_pages_with_nothing_flagged(n_rows, tmp_path):
    X, path = np.ones((n_rows, 1)), tmp_path / "a.html"
    report.write_table_report(fitted(X), X, path)
    assert "No row is flagged" in path.read_text("utf-8")
    report.write_series_report(TimeSeriesDetector().fit(X), X, path)
    assert "No step is flagged" in path.read_text("utf-8")


def test_a_long_series_is_thinned_and_keeps_its_peak(wave):
    detector = TimeSeriesDetector(contamination=0.005).fit(wave)
    top, bottom = report.plot_series(detector, wave, figure=Figure()).axes
    assert [12_345, 9] in top.lines[0].get_xydata().tolist()
    assert len(top.lines[0].get_xdata()) < 2500
    assert bottom.lines[0].get_ydata().max() == detector.decision_scores_.max()
    start, end, _ = detector.intervals()[0]
    assert set(top.collections[0].get_paths()[0].vertices[:, 0]) == {start, end}
    low, high = report.plot_series(detector, wave, around=1, figure=Figure()).axes[0].get_xlim()
    assert start - 1000 < low < start <= end < high < end + 1000
    with pytest.raises(ValueError, match="around must be the rank"):
        report.plot_series(detector, wave, around=0)


def test_the_ranks_of_close_spans_do_not_cover_each_other(wave):
    wave = wave.copy()
    wave[12_400] = 7
    figure = report.plot_series(TimeSeriesDetector().fit(wave), wave, figure=Figure())
    assert {"1", "2"} & {text.get_text() for text in figure.axes[0].texts} == {"1"}


def test_the_page_of_a_series(wave, tmp_path):
    times = np.datetime64("2024-01-01", "ms") + np.arange(len(wave)).astype("m8[m]")
    X, path = pl.DataFrame({"at": times, NASTY[-12:]: wave}).reverse(), tmp_path / "a.html"
    detector = TimeSeriesDetector().fit(X)
    report.write_series_report(detector, X, path, left_out={"site": "not numbers"})
    page = path.read_text("utf-8")
    assert "$\\bad$ 東京" in "".join(pictures(page)[0].itertext())
    assert str(detector.intervals()[0].start) in page
    assert "not numbers" in page
    assert len(page) < 500_000
