"""Rendering a page in the visitor's language and temperature unit."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from cloche.durations import DAY_S, parse_duration
from cloche.quantities import TARGETS
from cloche.report.pages import render_template
from cloche.report.words import LANGUAGES, Words
from cloche.service.alerts.episodes import format_episode_kind
from cloche.service.web.errors import HttpError
from cloche.service.web.view import format_page_problem

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")

_CHOICES_BY_PREFERENCE = frozendict(lang=tuple(LANGUAGES), degrees=("C", "F"))
"""A preference is set by the query key of its name, and kept in the cookie `cloche_` + name."""
_COOKIE_MAX_AGE_S = 400 * DAY_S


async def select_words(request: Request) -> Words:
    """Use the visitor's preferences, or else the configuration's. The language falls back on the browser's."""
    config = request.app.state.service.config
    browser_language = request.headers.get("accept-language", "")[:2].lower()
    language = _get_preference(request, "lang", config.language, browser_language)
    degrees = _get_preference(request, "degrees", "F" if config.fahrenheit else "C")
    return Words(language or "en", degrees == "F")


PageWords = Annotated[Words, Depends(select_words)]


def render_page(request: Request, template: str, words: Words, status_code: int = 200, **context: Any) -> Response:
    shared_context = {
        "service": request.app.state.service,
        "targets": TARGETS,
        "quote_path_segment": partial(quote, safe=""),
        "format_episode_kind": format_episode_kind,
        "format_horizon": lambda text: words.format_duration(parse_duration(text)),
        "format_problem": partial(format_page_problem, words=words),
    }
    html = render_template(template, words, TEMPLATE_DIRECTORY, **shared_context, **context)
    response = HTMLResponse(html, status_code)
    for name, choices in _CHOICES_BY_PREFERENCE.items():
        if (value := request.query_params.get(name)) in choices:
            response.set_cookie(f"cloche_{name}", value, max_age=_COOKIE_MAX_AGE_S, httponly=True)
    return response


async def render_error_page(request: Request, error: HttpError) -> Response:
    words = await select_words(request)
    # Without the token, a browser cannot load the dashboard's static files either.
    template = "denied.html" if error.status_code in (401, 403) else "error.html"
    response = render_page(request, template, words, error.status_code, error=error)
    response.headers.update(error.headers or {})
    return response


def _get_preference(request: Request, name: str, *defaults: str | None) -> str | None:
    candidates = (request.query_params.get(name), request.cookies.get(f"cloche_{name}"), *defaults)
    return next((candidate for candidate in candidates if candidate in _CHOICES_BY_PREFERENCE[name]), None)
