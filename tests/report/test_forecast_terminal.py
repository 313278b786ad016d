import pytest

import cloche
from cloche.forecasting.forecast import ForecastRequest, run_forecast
from cloche.report.forecast.summary import format_risks
from cloche.report.forecast.terminal import build_terminal_view
from cloche.report.terminal import print_view
from cloche.report.words import Words


def remove_whitespace(text):
    return "".join(text.split())


@pytest.mark.parametrize("terminal_width", [24, 40, 110])
def test_chinese_is_wrapped_and_never_truncated(log, capsys, monkeypatch, terminal_width):
    monkeypatch.setenv("COLUMNS", str(terminal_width))
    model, words = cloche.train(log[-1000:], "yesterday"), Words("zh")
    result = run_forecast(ForecastRequest(model, log, crop="strawberry", stage="flowering"))
    print_view(build_terminal_view(result, words))
    output = capsys.readouterr().out
    assert "…" not in output
    if terminal_width >= 40:  # Below that, the risks' names wrap too, and interleave with the sentences.
        for risk_text in format_risks(result, words):
            assert remove_whitespace(risk_text.sentence) in remove_whitespace(output)
