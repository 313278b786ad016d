"""Episodes. Each raises an alert when it begins, again when it worsens or lasts, and an all-clear when it ends."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from cloche.climate.limits import RISK_KINDS
from cloche.durations import DAY_S, HOUR_S
from cloche.report.words import Words
from cloche.service.alerts.conditions import NOTICE_KINDS, SILENT_KIND, TREND_KINDS, UNWATCHED_KIND, Condition
from cloche.service.config import ServiceConfig
from cloche.service.houses import House
from cloche.service.notifications import Alert, AlertState
from cloche.service.store.alerts import Episode, list_open_episodes, open_episode, save_episode
from cloche.service.store.database import Connection

EVENING_HOUR = 16
"""A night's alert comes at this hour of the house's clock, while there is still time to act."""
FIRST_REMINDER_DELAY_S, MAX_REMINDER_DELAY_S = HOUR_S, 8 * HOUR_S
"""The delay doubles with each reminder."""

_NOTICE_REPEAT_DAYS = 3
"""A notice that stays open is repeated this often, since further days have come into the forecast."""
_MIN_REPEAT_GAP_S = 2 * HOUR_S
"""A severity is not announced again sooner than this, even if the readings jump back and forth."""
_MIN_NIGHTLY_GAP_S = 4 * HOUR_S
"""An alert this shortly before `EVENING_HOUR` counts as that night's."""
_UNWATCHED_KINDS = (SILENT_KIND, f"{SILENT_KIND}_air_temp", UNWATCHED_KIND)
_MAX_UNWATCHED_REPEAT_S = 7 * DAY_S
"""A house that has been unwatched for longer has probably been cleared out, and gets no more nightly alerts."""


def format_episode_kind(kind: str, words: Words) -> str:
    if kind.startswith(f"{SILENT_KIND}_"):
        return words("alerts.name.silent_sensor", name=words.get_label(kind.removeprefix(f"{SILENT_KIND}_")))
    return words(f"risks.name.{kind}" if kind in RISK_KINDS else f"alerts.name.{kind}")


def update_episodes(
    db: Connection, house: House, conditions: Iterable[Condition], config: ServiceConfig, now: float
) -> list[Alert]:
    """Apply `conditions` to the house's episodes, and return the alerts. The caller queues them in this transaction."""
    stored_episodes = {episode.kind: episode for episode in list_open_episodes(db, house.id)}
    alerts = []
    for condition in conditions:
        stored = stored_episodes.get(condition.kind)
        if stored is None and not condition.is_triggered:
            continue
        episode = _track_recovery(stored or open_episode(db, house.id, condition.kind, now), condition, now)
        if episode.clear_since is not None and condition.time - episode.clear_since >= condition.clear_delay_s:
            episode = episode._replace(closed_at=now)
            # A temperature that has stopped falling may still be far too low.
            if condition.kind not in TREND_KINDS:
                alerts.append(_build_alert(house, episode, "clear", condition, config.words, now))
        elif announced := _plan_alert(episode, condition, house.get_clock(config).zone, now):
            state: AlertState = "notice" if condition.kind in NOTICE_KINDS.values() else "alert"
            alerts.append(alert := _build_alert(house, episode, state, condition, config.words, now))
            episode = announced._replace(message=alert.message, alerted_at=now)
        if episode != stored:
            save_episode(db, episode)
    return alerts


def close_unmonitored_episodes(db: Connection, house_id: int, monitored_kinds: set[str], now: float) -> None:
    """Close the episodes of all other kinds without an all-clear, which would not be true."""
    for episode in list_open_episodes(db, house_id):
        if episode.kind not in monitored_kinds:
            save_episode(db, episode._replace(closed_at=now))


def _track_recovery(episode: Episode, condition: Condition, now: float) -> Episode:
    if condition.retained_severity is not None and now - episode.alerted_at >= _MIN_REPEAT_GAP_S:
        episode = episode._replace(severity=min(episode.severity, condition.retained_severity))
    clear_since = min(episode.clear_since or condition.time, condition.time) if condition.is_clear else None
    return episode._replace(clear_since=clear_since)


def _plan_alert(episode: Episode, condition: Condition, zone: tzinfo, now: float) -> Episode | None:
    """Return `episode` as it is after an alert, if one is due."""
    if not condition.is_triggered:
        return None
    if not episode.alerted_at or _is_nightly_alert_due(episode, zone, now):
        return episode._replace(severity=condition.severity, is_frost_announced=condition.is_frost, reminder_count=0)
    if condition.severity > episode.severity or (condition.is_frost and not episode.is_frost_announced):
        return episode._replace(
            severity=max(episode.severity, condition.severity),
            is_frost_announced=episode.is_frost_announced or condition.is_frost,
            reminder_count=0,
        )
    reminder_delay_s = min(FIRST_REMINDER_DELAY_S * 2**episode.reminder_count, MAX_REMINDER_DELAY_S)
    if condition.is_severe and now - episode.alerted_at >= reminder_delay_s:
        return episode._replace(reminder_count=episode.reminder_count + 1)
    return None


def _is_nightly_alert_due(episode: Episode, zone: tzinfo, now: float) -> bool:
    is_recently_unwatched = episode.kind in _UNWATCHED_KINDS and now - episode.opened_at < _MAX_UNWATCHED_REPEAT_S
    is_notice = episode.kind in NOTICE_KINDS.values()
    if episode.kind != "cold" and not is_recently_unwatched and not is_notice:
        return False
    evening = (
        datetime.fromtimestamp(now, zone).replace(hour=EVENING_HOUR, minute=0, second=0, microsecond=0).timestamp()
    )
    last_evening = evening if evening <= now else evening - DAY_S
    skipped_days = _NOTICE_REPEAT_DAYS - 1 if is_notice else 0
    return episode.alerted_at < last_evening - skipped_days * DAY_S - _MIN_NIGHTLY_GAP_S


def _build_alert(
    house: House, episode: Episode, state: AlertState, condition: Condition, words: Words, now: float
) -> Alert:
    title_key: str = state
    if state == "alert" and (condition.is_frost or condition.is_severe):
        title_key = "severe" if not condition.is_frost else "frost" if condition.is_severe else "frost_forecast"
    elif state == "notice" and condition.is_frost:
        title_key = "frost_notice"
    return Alert(
        state=state,
        title=words(f"alerts.title.{title_key}", house=house.name, name=format_episode_kind(condition.kind, words)),
        message=condition.format_message(),
        episode_id=episode.id,
        house_name=house.name,
        kind=condition.kind,
        time=datetime.fromtimestamp(int(now), UTC).isoformat(),
        risk_document=condition.risk_document,
        reading=condition.reading,
        severity=condition.severity,
        caution_documents=condition.caution_documents,
    )
