"""One HTTP request to a weather provider, and its failures as `WeatherError`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

lazy import httpx

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.messages import Message

_MAX_REASON_LENGTH = 200
_MAX_DELAY_S = DAY_S
"""The longest period of a quota."""


class WeatherError(InputError):
    """A request failed. `message` never contains the URL, which contains the API key."""

    def __init__(self, message: Message, is_location_specific: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(message.code, **message.parameters)
        self.is_location_specific = is_location_specific
        """Whether a request for another location could still succeed."""
        self.retry_after_s = retry_after_s
        """The delay that the server requires before the next request."""


def send_request(
    provider_name: str, url: str, query: Mapping[str, str], timeout_s: float, headers: Mapping[str, str] = frozendict()
) -> httpx.Response:
    """Return the response to a GET request, if its status is 2xx or 304."""
    try:
        response = httpx.get(url, params=query, headers=dict(headers), timeout=timeout_s, follow_redirects=True)
    except httpx.TimeoutException:
        raise WeatherError(Message("providers.timeout", provider=provider_name, timeout_s=timeout_s)) from None
    # A proxy in the environment can be invalid (ValueError), or need the SOCKS package (ImportError).
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        message = Message("providers.unreachable", provider=provider_name, error_type=type(error).__name__)
        raise WeatherError(message) from None
    if response.is_success or response.status_code == HTTPStatus.NOT_MODIFIED:
        return response
    reason = _get_reason(response, query.get("apikey"))
    raise WeatherError(
        Message("providers.error_status", provider=provider_name, status=response.status_code, reason=reason),
        # An invalid API key also gives 400.
        is_location_specific=response.status_code == HTTPStatus.BAD_REQUEST and "key" not in reason.lower(),
        retry_after_s=parse_delay_s(response.headers.get("Retry-After", "")),
    )


def parse_delay_s(header: str) -> float:
    """Return the delay that a Retry-After or Expires `header` gives as a number or a date, or 0 if it is invalid."""
    try:
        delay_s = int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError, OverflowError:
        return 0
    return min(max(delay_s, 0), _MAX_DELAY_S)


def _get_reason(response: httpx.Response, api_key: str | None) -> str:
    """Return the reason that an error response gives, with `api_key` redacted."""
    reason = response.reason_phrase
    with suppress(ValueError, LookupError, TypeError):
        reason = str(response.json()["reason"])
    if api_key:
        reason = reason.replace(api_key, "…")
    return reason[:_MAX_REASON_LENGTH].rstrip(".")
