import struct
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.forecasting.forecast import rescore_on_recent_days
from cloche.report.briefing import brief
from cloche.report.forecast.page import format_data_problems, render_forecast_page
from cloche.report.words import Words

MARKUP_NAME = '<img src=x onerror="alert(1)">'
STEP = pd.Timedelta("10min")


@pytest.fixture(scope="module")
def briefing(log):
    log = log.assign(**{MARKUP_NAME: log["co2"]})
    log.attrs["files"] = [MARKUP_NAME]
    model = cloche.train(log.iloc[:-500], "yesterday", targets=["air_temp", "air_rh", MARKUP_NAME])
    return brief(model, log, "strawberry", "fruiting", leaf_offset=-1)


@pytest.fixture
def briefing_opener(tmp_path, page_opener):
    """`briefing_opener(briefing, words, width)` opens the briefing's page."""

    def open_page(briefing, words, width=1200):
        path = tmp_path / "report.html"
        path.write_text(briefing.to_html(words), encoding="utf-8")
        return page_opener(path, width)

    return open_page


@pytest.mark.parametrize(
    ("width", "lang", "label"), [(340, "en", "Simulated"), (390, "zh", "模拟"), (1200, "en", "Simulated")]
)
def test_page_is_complete_escaped_and_legible(briefing, briefing_opener, width, lang, label):
    page = briefing_opener(briefing, Words(lang), width)
    section_ids = page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")
    assert section_ids == ["answer", "charts", "record", "problems"]
    assert label in page.inner_text("header")
    assert MARKUP_NAME in page.inner_text("header")
    assert page.locator("img").count() == 0
    assert page.locator("figure svg:visible").count() == 5
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.eval_on_selector(".scroll", "table => table.scrollLeft = 1000")
    assert 0 <= page.locator("tbody td").first.bounding_box()["x"] < width
    assert page.locator("figure svg:visible text").first.bounding_box()["height"] >= 11


def test_figures_download_as_svg_and_png(briefing, briefing_opener):
    page, downloads = briefing_opener(briefing, Words("zh", fahrenheit=True)), {}
    for file_format in ("svg", "png"):
        with page.expect_download() as download:
            page.locator(f"[data-save={file_format}]").first.click()
        assert download.value.suggested_filename == f"air-temp.{file_format}"
        downloads[file_format] = download.value.path().read_bytes()
    texts = list(ElementTree.fromstring(downloads["svg"]).itertext())
    assert {"低温 41 °F", "气温", "气温（°F）", "周五"} <= set(texts)
    assert texts[-1] == page.inner_text("h1")
    assert (downloads["png"][1:4], *struct.unpack(">I", downloads["png"][16:20])) == (b"PNG", 2400)
    assert "°C" not in page.inner_text("body")


def test_coverage_is_shown_only_from_days_after_training(briefing):
    assert "range held" not in briefing.to_html(Words())
    rescored = rescore_on_recent_days(briefing.result)
    assert "range held" in render_forecast_page(rescored, Words())
    assert rescored.record["days"].max() <= 500 / 144


def test_identical_gaps_share_one_line():
    log = pd.DataFrame(1.0, pd.date_range("2026-03-01", periods=432, freq=STEP), ["air_temp", "air_rh", "co2"])
    log.iloc[[3, 12, 13, 14], :2] = np.nan
    assert format_data_problems(log, tuple(log), STEP, Words()) == [
        "Temperature, Humidity: 40 min missing in the last 3 days. The longest gap was 30 min, from 1 Mar 2026, 02:00."
    ]
