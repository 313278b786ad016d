"""HTTP errors, their JSON bodies, and the wording of options in the API's terms."""

from collections.abc import Mapping
from functools import partial

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from cloche.messages import Message, Option
from cloche.report.words import LANGUAGES
from cloche.service.houses import format_house_message, format_setting_option

LANGUAGE_HEADER = "cloche-language"
"""The dashboard's forms send their page's language in this header, to get `localized_detail` in an error's body."""

QUERY_KEY_BY_OPTION = frozendict(
    columns="column",
    units="unit",
    date_order="date_order",
    decimal="decimal",
    encoding="encoding",
    timezone="timezone",
    house="part",
)


class HttpError(HTTPException):
    """An error response. `code` is that of `message`, unless `message` only wraps the cause."""

    def __init__(
        self, status_code: int, message: Message, headers: Mapping[str, str] | None = None, code: str | None = None
    ) -> None:
        super().__init__(status_code, headers=headers)
        self.message = message
        self.code = code or message.code

    def format(self, language: str = "en") -> str:
        return format_house_message(self.message, language)

    def build_response(self, request_headers: Headers) -> JSONResponse:
        body = {"detail": self.format(), "code": self.code}
        if (language := request_headers.get(LANGUAGE_HEADER)) in LANGUAGES:
            body["localized_detail"] = self.format(language)
        return JSONResponse(body, self.status_code, self.headers)


class UploadError(HttpError):
    """An error in reading an upload, whose options are query keys."""

    def format(self, language: str = "en") -> str:
        return format_upload_message(self.message, language)


def format_upload_message(message: Message, language: str = "en") -> str:
    """Return the text of one of the reader's errors or notes, with its options written as the upload's query keys."""
    return message.format(language, partial(_format_query_option, language=language))


def _format_query_option(option: Option, language: str) -> str:
    if option.name not in QUERY_KEY_BY_OPTION:
        return format_setting_option(option, language)
    key_prefix = "" if option.key is None else f"{option.key}="
    return f"{QUERY_KEY_BY_OPTION[option.name]}={key_prefix}{'' if option.value is None else option.value}"
