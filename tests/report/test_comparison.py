import pytest

import cloche
from cloche.report import comparison, terminal
from cloche.report.words import Words

MARKUP_NAME = "<img src=x>[red]棚"


@pytest.fixture(scope="module")
def result(log):
    return cloche.compare(
        log.rename(columns={"co2": MARKUP_NAME}),
        {MARKUP_NAME: "yesterday"},
        targets=["air_temp", MARKUP_NAME],
        starts=20,
    )


@pytest.mark.parametrize(("lang", "width", "label"), [("en", 1200, "Simulated"), ("zh", 390, "模拟温室")])
def test_page_opens_offline_with_escaped_names(result, page_opener, tmp_path, lang, width, label):
    path = tmp_path / "page.html"
    path.write_text(comparison.render_page(result, Words(lang)), encoding="utf-8")
    page = page_opener(path, width)
    assert page.inner_text("#answer").startswith(MARKUP_NAME)
    assert label in page.inner_text("header")
    assert page.locator("#ranking tbody td:first-child").all_inner_texts() == [f"1. {MARKUP_NAME}", "2. persistence"]
    assert page.locator("figure svg:visible").count() == 4
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_terminal_view_shows_the_winner_and_errors_in_fahrenheit(result, capsys):
    terminal.print_view(comparison.build_terminal_view(result, Words("en", fahrenheit=True)))
    output = capsys.readouterr().out
    assert f"{MARKUP_NAME} did best, with {100 * result.ranking['skill'][0]:.0f} % less error" in output
    assert "takes 8 days of forecasts; this log gives 6" in output
    row = next(line for line in output.splitlines() if line.startswith("Temperature (°F)"))
    assert float(row.split()[-1]) == pytest.approx(1.8 * result.scores["mae"][0], abs=0.006)


def test_page_renders_for_a_single_step_with_no_winner(log):
    page = comparison.render_page(cloche.compare(log, "yesterday", "10min", "air_temp", starts=20), Words())
    assert "No model did better than persistence" in page
    assert page.count("<figure") == 1
