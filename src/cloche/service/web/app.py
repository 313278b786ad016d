"""The web application, and the server that runs it until it receives a signal."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_os_error
from cloche.service.config import ServiceConfig
from cloche.service.errors import BusyError, ServiceError, StorageError, convert_to_message, convert_validation_errors
from cloche.service.service import Service
from cloche.service.web import dashboard
from cloche.service.web.api import advice, forecasts, houses, monitoring, plans, readings
from cloche.service.web.dependencies import check_house_id
from cloche.service.web.errors import HttpError
from cloche.service.web.metrics import create_registry
from cloche.service.web.pages import render_error_page
from cloche.service.web.security import SecurityMiddleware, is_loopback

SHUTDOWN_TIMEOUT_S = 10

logger = logging.getLogger(__name__)


def create_app(service: Service) -> FastAPI:
    # FastAPI's documentation pages load their scripts from a CDN, so the dashboard has its own.
    app = FastAPI(
        title="cloche", version="1", docs_url=None, redoc_url=None, generate_unique_id_function=lambda route: route.name
    )
    app.state.service = service
    app.state.metrics_registry = create_registry(service)
    for module in (readings, forecasts, plans, advice, houses, monitoring):
        app.include_router(module.router, dependencies=[Depends(check_house_id)])
    app.include_router(dashboard.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    token = service.config.token
    app.add_middleware(SecurityMiddleware, token=token.get_secret_value() if token else None)
    for error_type in (InputError, RequestValidationError, ClientDisconnect, ServiceError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
    return app


def run_server(data_directory: Path, config: ServiceConfig, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in progress."""
    if config.token is None and not is_loopback(host):
        raise InputError("service.token_required", address=host or Message("service.every_address"))
    # A request should wait one millisecond for a busy thread, not Python's default of five.
    sys.setswitchinterval(0.001)
    with _open_listener(host, port) as listener:
        service = Service(data_directory, config)
        server_config = uvicorn.Config(
            create_app(service),
            log_level="warning",
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
        )
        server = uvicorn.Server(server_config)
        logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
        # uvicorn raises the signal again after it has stopped, which would end the process before the service stops.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, server.handle_exit)
        gc.freeze()  # Otherwise every few large requests would trigger a scan of all imported objects.
        service.start()
        try:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
            logger.info(Message("service.serving", directory=str(data_directory), url=url))
            server.run([listener])
        finally:
            service.stop()


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """Filter out the traceback that follows uvicorn's own line about requests that outlast `SHUTDOWN_TIMEOUT_S`."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError("service.cannot_listen", host=host, port=port, reason=describe_os_error(error)) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


async def _handle_error(request: Request, error: Exception) -> Response:
    http_error = _convert_to_http_error(error)
    if request.scope["path"].startswith("/houses/"):
        return await render_error_page(request, http_error)
    return http_error.build_response(request.headers)


def _convert_to_http_error(error: Exception) -> HttpError:
    match error:
        case HttpError():
            return error
        case HTTPException(status_code=404 | 405):
            return HttpError(error.status_code, Message("service.unknown_route"), error.headers)
        case HTTPException():
            return HttpError(error.status_code, Message("service.bad_request", reason=error.detail), error.headers)
        case RequestValidationError():
            return HttpError(422, convert_validation_errors(error.errors()).message)
        case InputError():
            return HttpError(422, convert_to_message(error), code=error.code)
        case BusyError():
            return HttpError(429, error.message, {"Retry-After": "2"})
        case ClientDisconnect():
            return HttpError(400, Message("service.client_disconnected"))
    return HttpError(507 if isinstance(error, StorageError) else 500, convert_to_message(error))
