"""The routes that check the service itself."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from cloche.service.web.dependencies import (
    CurrentService,
)

router = APIRouter()


@router.post("/api/alerts/test")
def test_alerts(service: CurrentService) -> list[dict[str, Any]]:
    """Send a test message to each configured destination, and say which accepted it."""
    return [{"service": name, "sent": was_sent} for name, was_sent in service.alert_monitor.send_test_notifications()]


@router.get("/healthz", name="health")
async def get_health(service: CurrentService) -> Response:
    """200 while the service can store readings, and 503 during a storage fault. It needs no token."""
    if error := service.database.fault:
        return JSONResponse({"status": "failing", "detail": str(error), "code": error.code}, 503)
    return JSONResponse({"status": "ok"})


@router.get("/metrics", name="metrics")
def get_metrics(request: Request) -> Response:
    """Metrics for Prometheus."""
    return Response(generate_latest(request.app.state.metrics_registry), media_type=CONTENT_TYPE_LATEST)
