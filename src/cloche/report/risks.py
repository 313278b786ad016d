"""The wording of risks for the terminal, the pages and alerts, and the public function `assess`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from cloche.cautions import Caution, CautionKind
from cloche.climate import crops
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import DAY, HOUR
from cloche.models.forecast import Forecast
from cloche.report.words import Words
from cloche.risks.assessment import Risk
from cloche.risks.days import NIGHT_KINDS, DayRisk, DaySummary, list_raised_risks
from cloche.risks.verdict import assess_forecast, decide_verdict

TONES = frozendict(now="bad", likely="bad", cannot_tell="warn", possible="warn", unlikely="good")
"""The CSS class of each verdict and grade, from the most urgent to the least."""

_MAX_UNROUNDED_DURATION = pd.Timedelta(hours=2)


@dataclass(frozen=True)
class RiskText:
    """A risk's phrases, for a page to lay out."""

    name: str
    """`Cold`."""
    tone: str
    """The CSS class `good`, `warn` or `bad`."""
    grade: str
    """`Possible`."""
    badge: str
    """The chance, as `35 %`, or else `Now` or `Cannot tell`."""
    lead: str
    """`Low of 6.1 °C near 05:40`."""
    detail: str
    """`35 % chance of falling below 5 °C. If so, from about 04:10, for 2 h in all.`"""
    sentence: str
    """`lead` and `detail`, joined."""


def assess(
    forecast: Forecast, limits: Limits | None = None, log: pd.DataFrame | None = None, steps: int | None = None
) -> list[Risk]:
    """Return the risks in `forecast`, or in its first `steps`, in the order of `RISK_KINDS`.

    Pass the `log` that it was made from, so that an ongoing event includes its elapsed duration. A risk is omitted if
    its limit is None, if its quantities are not forecast, or if its minimum duration cannot be reached in the horizon.
    """
    return assess_forecast(forecast, limits or crops.limits(), log, steps).risks


def sort_by_grade(risks: Iterable[Risk]) -> list[Risk]:
    """Sort `risks` from likely to unlikely, keeping their order within a grade."""
    return sorted(risks, key=lambda risk: list(TONES).index(risk.grade))


def format_headline(
    risks: Sequence[Risk],
    horizon: pd.Timedelta,
    words: Words,
    cautions: Sequence[Caution] = (),
    days: Sequence[DaySummary] = (),
) -> tuple[str, str]:
    """Return a summary that names only the assessed `risks`, and the tone of the verdict.

    The first of `days` that is at risk leads, unless an event is occurring already.
    """
    verdict = decide_verdict(risks, cautions)
    if not risks:
        return words("risks.none_assessed"), TONES[verdict]
    log_end = next((caution.time for caution in cautions if caution.kind is CautionKind.OLD_LOG), None)
    nouns: dict[str, list[str]] = {grade: [] for grade in TONES}
    for risk in risks:
        nouns[risk.grade if risk.current is None else "now"].append(words(f"risks.noun.{risk.kind}"))
    sentences = [
        words(f"risks.headline.{'at_log_end' if log_end and grade == 'now' else grade}", risks=words.join_items(names))
        for grade, names in nouns.items()
        if names and grade != "unlikely"
    ]
    if not sentences:
        key = "risks.headline.unlikely" if log_end else "risks.all_unlikely"
        sentences = [words(key, duration=words.format_duration(horizon), risks=words.join_items(nouns["unlikely"]))]
        if verdict == "cannot_tell" and not log_end:
            sentences.insert(0, words("risks.no_all_clear"))
    if upcoming := [item for item in list_raised_risks(days, risks) if item.risk.current is None]:
        sentences.insert(bool(nouns["now"]), format_first_risk(upcoming, words))
    if log_end:
        start, end = words.format_datetime(log_end), words.format_datetime(log_end + horizon)
        sentences.insert(0, words("risks.past_period", start=start, end=end))
    return words.join_sentences(sentences), TONES[verdict]


def format_first_risk(raised_risks: Sequence[DayRisk], words: Words) -> str:
    """Word the first of `raised_risks`, from `list_raised_risks`, and the worst of its kind if that differs."""
    first = raised_risks[0]
    kind = first.risk.kind
    sentences = [
        words(
            "days.first.night" if kind in NIGHT_KINDS else "days.first.day",
            risk=words(f"risks.noun.{kind}"),
            period=format_period(first, words),
            percent=format_chance(first.risk, words),
        )
    ]
    if first.risk.quantity == "air_temp":
        same_kind = (item for item in raised_risks if item.risk.kind == kind)
        worst = max(same_kind, key=lambda item: LIMIT_SPECS[kind].direction * item.risk.extreme)
        key = f"days.{'expected' if worst is first else 'worst'}.{kind}"
        value = words.format_amount("air_temp", worst.risk.extreme)
        sentences.append(words(key, period=format_period(worst, words), value=value))
    return words.join_sentences(sentences)


def format_period(day_risk: DayRisk, words: Words) -> str:
    """Return `Thu 14 Jan` or, for a night, both its dates, since "Thursday night" is unclear at 02:00 on Friday."""
    date = day_risk.day.date
    if day_risk.risk.kind not in NIGHT_KINDS:
        return words.format_day(date)
    return words("days.night", evening=words.format_day(date), morning=words.format_weekday(date + DAY))


def format_risk(risk: Risk, now: pd.Timestamp, words: Words) -> RiskText:
    """Word a `risk` of the forecast that starts at `now`, with one chance, one extreme and one start."""
    grade = words(f"risks.grade.{risk.grade if risk.current is None else 'now'}")
    badge, lead = grade, _format_extreme(risk, now, words)
    if risk.current is not None and risk.start is not None:
        ahead = words("risks.ahead", extreme=lead)
        lead = _format_current(risk, risk.current, words)
        detail = words.join_sentences([words("risks.since", time=words.format_time(risk.start, now)), ahead])
    elif risk.grade == "cannot_tell":
        lead, detail = words("risks.undecided"), words("risks.model_alone", extreme=lead)
    else:
        badge = format_chance(risk, words)
        chance = words("risks.chance", percent=badge, event=_format_event(risk, words))
        detail = words.join_sentences([chance, *_format_timing(risk, now, words)])
    return RiskText(
        name=words(f"risks.name.{risk.kind}"),
        tone=TONES[risk.grade],
        grade=grade,
        badge=badge,
        lead=lead,
        detail=detail[0].upper() + detail[1:],
        sentence=words("risks.sentence", lead=lead, detail=detail),
    )


def format_extreme_time(risk: Risk, now: pd.Timestamp, words: Words) -> str:
    """Return `near 05:40`, or `between 02:00 and 06:10` if the time is uncertain."""
    if risk.extreme_period is None:
        return words("risks.near", time=words.format_time(risk.extreme_time, now))
    start, end = risk.extreme_period
    return words("risks.between", start=words.format_time(start, now), end=words.format_time(end, now))


def format_limit_label(kind: str, quantity: str, limit: float, words: Words) -> str:
    """Return the label of a limit in a chart: `Cold 5 °C`."""
    return f"{words(f'risks.name.{kind}')} {words.format_limit(quantity, limit)}"


def _format_current(risk: Risk, value: float, words: Words) -> str:
    return words(
        f"risks.current.{risk.kind}",
        limit=words.format_limit(risk.quantity, risk.limit),
        value=words.format_amount(risk.quantity, value),
        quantity=words.get_label(risk.quantity),
    )


def format_chance(risk: Risk, words: Words) -> str:
    """Return the percentage, with `under 5 %` and `over 95 %` in place of certainty."""
    percent = words.format_percent(min(max(risk.percent, 5), 95) / 100)
    if risk.percent in (0, 100):
        return words("risks.under" if risk.percent == 0 else "risks.over", percent=percent)
    return percent


def _format_extreme(risk: Risk, now: pd.Timestamp, words: Words) -> str:
    is_below_dew_point = risk.kind == "condensation" and risk.extreme < 0
    return words(
        "risks.extreme.below_dew_point" if is_below_dew_point else f"risks.extreme.{risk.kind}",
        value=words.format_amount(risk.quantity, abs(risk.extreme) if is_below_dew_point else risk.extreme),
        when=format_extreme_time(risk, now, words),
        quantity=words.get_label(risk.quantity),
    )


def _format_event(risk: Risk, words: Words) -> str:
    limit = words.format_limit(risk.quantity, risk.limit)
    if risk.needs:
        return words("risks.event.sustained", limit=limit, duration=words.format_duration(risk.needs))
    if risk.kind == "condensation":
        return words("risks.event.near_dew_point", limit=limit) if risk.limit else words("risks.event.at_dew_point")
    return words("risks.event.below" if LIMIT_SPECS[risk.kind].direction < 0 else "risks.event.above", limit=limit)


def _format_timing(risk: Risk, now: pd.Timestamp, words: Words) -> Iterator[str]:
    """Yield the start and total duration of `risk`, and the starts of its later peaks. An unlikely risk has none."""
    if risk.grade == "unlikely" or risk.start is None or risk.length is None:
        return
    duration = risk.length.round("30min") if risk.length > _MAX_UNROUNDED_DURATION else risk.length
    key = "risks.timing.ongoing" if risk.ongoing else f"risks.timing.{risk.grade}"
    yield words(key, time=words.format_time(risk.start, now), duration=words.format_duration(duration))
    if later_starts := [peak.start for peak in risk.peaks[1:] if peak.start and peak.start > risk.start + HOUR]:
        yield words(
            "risks.timing.recurs", times=words.join_items(words.format_time(time, now) for time in later_starts)
        )
