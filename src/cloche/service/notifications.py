"""Notifications and alerts, and the sender that delivers them through Apprise."""

import hashlib
import logging
from dataclasses import dataclass, field
from typing import Any, Literal

lazy import apprise

from cloche.errors import InputError

type AlertState = Literal["alert", "notice", "clear"]
"""A `notice` is of a risk that lies more than a day ahead."""

_TARGET_ATTRIBUTES = frozenset(
    {"targets", "topics", "channels", "channel_ids", "rooms", "users", "dm_users", "groups", "devices", "members"}
    | {"phone", "target_phones", "target_groups", "target_contacts", "events", "subreddits"}
)
"""The lists whose items Apprise's plugins count as targets. Apprise has no public way to address one of them."""
_MENTION_PLUGINS = ("NotifyDingTalk",)
"""Their targets are mentions within one message."""


@dataclass(frozen=True)
class Notification:
    state: AlertState
    title: str
    message: str


@dataclass(frozen=True)
class Alert(Notification):
    """The notification that an episode of one house has opened, worsened, lasted or closed."""

    episode_id: int | None
    """None for an alert about the whole service."""
    house_name: str
    kind: str
    time: str
    """In ISO 8601."""
    risk_document: dict[str, Any] | None = None
    reading: float | None = None
    """The measured temperature in °C, for cold and heat."""
    severity: int = 0
    """How far `reading` is past its limit. 0 if it is not."""
    caution_documents: list[dict[str, Any]] = field(default_factory=list)


class AppriseSender:
    """Sends notifications to one target of an Apprise URL. Neither `key` nor `name` reveals the secret URL."""

    def __init__(self, plugin: Any, identity: str, name: str) -> None:
        self.key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        """Identifies the destination in the outbox."""
        self.name = name
        self._client = apprise.Apprise(plugin)

    def send(self, notification: Notification) -> bool:
        """Return whether the destination accepted `notification`."""
        types = apprise.NotifyType
        notify_type = {"alert": types.WARNING, "notice": types.INFO, "clear": types.SUCCESS}[notification.state]
        # With an explicit format, Apprise escapes the text for services that parse markup.
        body_format = apprise.NotifyFormat.TEXT
        return bool(self._client.notify(notification.message, notification.title, notify_type, body_format=body_format))


def create_apprise_senders(url: str) -> list[AppriseSender]:
    """Return a sender for each target of `url`. Apprise fails a whole URL for one bad target, and retries them all."""
    plugin = _instantiate_plugin(url)
    lists = {name: items for name, items in vars(plugin).items() if name in _TARGET_ATTRIBUTES and type(items) is list}
    targets = [(name, item) for name, items in lists.items() for item in items]
    if len(targets) < 2 or len(targets) != len(plugin) or type(plugin).__name__ in _MENTION_PLUGINS:
        return [AppriseSender(plugin, url, str(plugin.service_name))]
    senders = []
    # Some plugins order their targets differently in each process.
    for number, (target_attribute, target) in enumerate(sorted(targets, key=repr), 1):
        plugin = _instantiate_plugin(url)
        for name in lists:
            setattr(plugin, name, [target] if name == target_attribute else [])
        senders.append(AppriseSender(plugin, f"{url} {number}", f"{plugin.service_name} {number}"))
    return senders


def _instantiate_plugin(url: str) -> Any:
    logging.getLogger("apprise").disabled = True  # Its warnings quote URLs.
    if (plugin := apprise.Apprise.instantiate(url)) is None:
        raise InputError("service.invalid_apprise_url")
    return plugin
