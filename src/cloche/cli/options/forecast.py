"""The options that `forecast` and `advise` share, and the request that they make."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.limits import Crop, LimitOptions, Stage, check_limits, load_crop_profile
from cloche.cli.options.location import LocationOptions
from cloche.cli.options.plans import PipeCoefficient, PlanOptions
from cloche.cli.options.reading import LogOptions, attribute_errors_to
from cloche.errors import InputError
from cloche.messages import Message, Option
from cloche.models.catalog import MODELS, get_member_names
lazy from cloche.durations import DAY, parse_duration
lazy from cloche.forecasting.forecast import ForecastRequest
lazy from cloche.forecasting.inputs import (
    check_saved_model,
    count_horizon_steps,
    extend_log,
    get_present_time,
    select_what_if_targets,
)
lazy from cloche.forecasting.what_if import Price
lazy from cloche.models.model import load
lazy from cloche.models.training.trainer import train
lazy from cloche.report.export import check_output_path
lazy from cloche.weather.files import read_weather

logger = logging.getLogger(__name__)

ModelNameOrPath = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME|FILE",
        help="A model to train on the log, or a file from `cloche train`. Otherwise local.",
    ),
]
WeatherPath = Annotated[
    Path | None, typer.Option("--weather", metavar="FILE", help="A weather forecast that covers the horizon.")
]
StartTime = Annotated[
    str | None, typer.Option("--at", metavar="TIME", help="Forecast from this time, such as '2026-03-14 18:00'.")
]


@dataclass(frozen=True, kw_only=True)
class ForecastOptions:
    model_name: ModelNameOrPath = None
    horizon: common.OptionalHorizon = None
    weather_path: WeatherPath = None
    start_time: StartTime = None
    output_path: common.OutputPath = None
    level: common.Level = 0.8
    targets: common.Targets = None
    setting_pairs: common.SettingPairs = None
    seed: common.Seed = 0
    crop: Crop = None
    stage: Stage = None
    limits: LimitOptions
    location_options: LocationOptions
    plan_options: PlanOptions
    pipe_coefficient: PipeCoefficient = None
    display: DisplayOptions
    logs: LogOptions

    def build_request(self, needs_heating: bool) -> tuple[ForecastRequest, Price | None]:
        """Read the files, and load or train the model. With `needs_heating`, that joins the default targets."""
        # Every option is validated before the log is read and the model is trained, which are slow.
        logs, plan_options, fahrenheit = self.logs, self.plan_options, self.display.fahrenheit
        # Chronos-2 takes over a minute to calibrate, so it must be asked for. `local` has no settings, but `auto` may.
        model_name = self.model_name or ("auto" if self.setting_pairs else "local")
        input_paths = [*logs.paths, self.weather_path, model_name, self.crop, *plan_options.paths]
        check_output_path(self.output_path, input_paths)
        plan_options.check_values()
        self.location_options.check_values()
        if not 0 < self.level < 1:
            raise InputError("cli.invalid_level", level=self.level)
        limit_overrides, crop_profile = self.limits.parse_overrides(fahrenheit), load_crop_profile(self.crop)
        check_limits(crop_profile, self.stage, limit_overrides, fahrenheit)
        settings = common.parse_settings(self.setting_pairs, ["with_weather", "pipe_coefficient"])
        if self.pipe_coefficient is not None:
            settings["pipe_coefficient"] = self.pipe_coefficient
        model = step_count = None
        if common.is_model_file(model_name, MODELS):
            model = load(model_name)
            check_saved_model(model, model_name, targets=self.targets, settings=settings, seed=self.seed)
            step_count = count_horizon_steps(model, model_name, self.horizon) if self.horizon else None

        log = logs.read_log(model.reading if model else None, until=self.start_time)
        weather = read_weather(self.weather_path, log=log) if self.weather_path else None
        with attribute_errors_to(logs.paths):
            if self.start_time is not None:
                log = extend_log(log, self.start_time)
        horizon = self.horizon or "24h"
        duration = parse_duration(horizon) if model is None else model.task.step * (step_count or model.task.steps)
        # A saved model forecasts its whole horizon, even if less is reported.
        inputs = self.location_options.prepare_forecast(
            log, model.task.step * model.task.steps if model else duration, model, weather
        )
        log, weather = inputs.log, inputs.weather
        plan, price = plan_options.build_plan(log, duration, fahrenheit), plan_options.read_price(log.index[-1])
        with attribute_errors_to(logs.paths):
            if model is None:
                targets = self.targets or (select_what_if_targets(log) if needs_heating or duration > DAY else None)
                with_weather = weather is not None
                model = train(log, model_name, horizon, targets, self.seed, with_weather=with_weather, **settings)
        if self.model_name is None and get_member_names(model_name) != get_member_names("auto"):
            logger.info(Message("cli.blend_available", option=Option("model", "auto")))
        request = ForecastRequest(
            model,
            log,
            crop=crop_profile,
            stage=self.stage,
            limit_overrides=limit_overrides,
            weather=weather,
            plan=plan,
            level=self.level,
            step_count=step_count,
            now=get_present_time(log),
            input_cautions=inputs.cautions,
        )
        return request, price

    def attribute_errors(self) -> AbstractContextManager[None]:
        """Name the log's and the weather's files in an error."""
        return attribute_errors_to([*self.logs.paths, *filter(None, [self.weather_path])])
