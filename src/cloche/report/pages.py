"""Self-contained HTML pages, from Jinja templates in which every value is escaped."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from cloche.report.risks import format_extreme_time
from cloche.report.words import LANGUAGES, Words

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")

_SPACE_BEFORE_UNIT_OR_TIME = re.compile(r"(?<=\d) (?=°|%|kPa|h\b|min\b|小时|分钟)| (?=\d\d:\d\d)")


def render_template(template_name: str, words: Words, /, directory: Path | None = None, **values: Any) -> str:
    """Render a template from `directory`, or else from templates/, with the variables `words` and `values`."""
    template = _get_environment(directory).get_template(template_name)
    return template.render(words=words, language_tag=LANGUAGES[words.lang], **values)


@cache
def _get_environment(directory: Path | None) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([directory, TEMPLATE_DIRECTORY] if directory else TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(keep_units_together=_keep_units_together, format_extreme_time=format_extreme_time)
    style, script = ((TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(page_style=Markup(style), page_script=Markup(script), script_hash=f"sha256-{digest}")
    return environment


def _keep_units_together(text: str) -> str:
    """Prevent a line break between a number and its unit, and between a day and its time."""
    return _SPACE_BEFORE_UNIT_OR_TIME.sub("\N{NO-BREAK SPACE}", text)
