"""The dashboard's pages and previews. They only read: their forms call the API."""

import hashlib
import time
from dataclasses import asdict, replace
from typing import Any
from zoneinfo import available_timezones

from fastapi import APIRouter, Depends, Request, Response

from cloche.climate import crops
from cloche.climate.limits import LIMIT_SPECS
from cloche.service.houses import AdviceSettings
from cloche.service.ingest.payloads import decode_json
from cloche.service.ingest.plans import WhatIfBody
from cloche.service.ingest.uploads import Upload
from cloche.service.jobs.what_if import build_comparison
from cloche.service.web.dependencies import (
    CurrentService,
    ExistingHouse,
    RawBody,
    SettingsChanges,
    check_house_id,
)
from cloche.service.web.house_page import build_house_context
from cloche.service.web.pages import PageWords, render_page
from cloche.service.web.settings_page import build_limit_field, compare_readings, validate_changes
from cloche.service.web.upload.preview import build_preview
from cloche.service.web.upload.request import RequestFiles, RequestOptions
from cloche.service.web.view import HouseView, load_all_house_views, load_house_view

router = APIRouter(dependencies=[Depends(check_house_id)])


@router.get("/")
def render_overview(request: Request, service: CurrentService, words: PageWords, seen: str = "") -> Response:
    """`seen` is the version of the page that the browser already shows."""
    views = load_all_house_views(service)
    if (version := _compute_page_version(views)) == seen:
        return Response(status_code=204)
    if not views:
        return render_page(request, "new.html", words, version=version, **_build_form_context())
    return render_page(request, "overview.html", words, views=views, version=version)


@router.get("/new")
def render_new_house_page(request: Request, words: PageWords) -> Response:
    return render_page(request, "new.html", words, version=None, **_build_form_context())


@router.get("/houses/{house}")
def render_house_page(
    request: Request, service: CurrentService, house: ExistingHouse, words: PageWords, seen: str = ""
) -> Response:
    with service.database.begin_read() as db:
        view = load_house_view(service, db, house)
        if (version := _compute_page_version([view])) == seen:
            return Response(status_code=204)
        context = build_house_context(db, view, words)
    return render_page(request, "house.html", words, view=view, version=version, **context)


@router.get("/houses/{house}/settings")
def render_settings_page(request: Request, service: CurrentService, house: ExistingHouse, words: PageWords) -> Response:
    return render_page(
        request,
        "settings.html",
        words,
        house=house,
        selected_profile=crops.get_profile(house.settings.crop).get_stage(house.settings.stage),
        get_limits=lambda profile: asdict(profile.build_limits()),
        limit_fields=[build_limit_field(name, words) for name in LIMIT_SPECS],
        advice=house.settings.advice or AdviceSettings.model_construct(),
        setpoint_field=build_limit_field("cold", words),  # It has the unit of a set-point.
        channel_names=[channel.sender.name for channel in service.alert_monitor.channels],
        **_build_form_context(),
    )


@router.get("/docs")
def render_api_docs(request: Request, words: PageWords) -> Response:
    return render_page(request, "docs.html", words, paths=request.app.openapi()["paths"])


@router.post("/preview/upload")
def preview_first_upload(
    request: Request, service: CurrentService, files: RequestFiles, options: RequestOptions, words: PageWords
) -> Response:
    preview = build_preview(service, None, Upload(files, options), words)
    return render_page(request, "upload_preview.html", words, preview=preview)


@router.post("/preview/{house}/upload")
def preview_upload(
    request: Request,
    service: CurrentService,
    house: ExistingHouse,
    files: RequestFiles,
    options: RequestOptions,
    words: PageWords,
) -> Response:
    preview = build_preview(service, house, Upload(files, options), words)
    return render_page(request, "upload_preview.html", words, preview=preview)


@router.post("/preview/{house}/settings")
def preview_settings(
    request: Request, service: CurrentService, house: ExistingHouse, changes: SettingsChanges, words: PageWords
) -> Response:
    """Validate `changes`, and show what they would do to the stored readings. If nothing, return 204."""
    changed_house = replace(house, settings=validate_changes(house.settings, changes, words))
    with service.database.begin_read() as db:
        rows = compare_readings(db, house, changed_house, service.config, words)
    return render_page(request, "settings_preview.html", words, rows=rows) if rows else Response(status_code=204)


@router.post("/preview/{house}/what-if")
def preview_what_if(
    request: Request, service: CurrentService, house: ExistingHouse, body: RawBody, words: PageWords
) -> Response:
    comparison = service.run_what_if_job(build_comparison, house, WhatIfBody.parse(decode_json(body)), words)
    return render_page(request, "what_if_comparison.html", words, comparison=comparison)


def _build_form_context() -> dict[str, Any]:
    return {"crops": crops.load_profiles(), "zone_names": sorted(available_timezones())}


def _compute_page_version(views: list[HouseView]) -> str:
    """Return a digest that changes when the page would, so that a polling browser usually gets only a 204."""
    inputs = time.time() // 60, [replace(view, now=0) for view in views]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
