"""Amazon's pretrained Chronos-2, through the chronos-forecasting library of the extra `pretrained`."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
lazy import huggingface_hub
lazy import torch
lazy from chronos import Chronos2Pipeline
lazy from huggingface_hub import constants as hub_constants
lazy from transformers.utils.logging import disable_progress_bar

from cloche.durations import DAY, HOUR_S
from cloche.errors import InputError
from cloche.messages import Message
from cloche.models.contract import MAX_LOOKBACK, Method, Outlook, Task, Weights
from cloche.models.settings import check_range
from cloche.weather.bias import correct_initial_bias
from cloche.weather.covariates import clip_weather, select_weather_columns

logger = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = [CONFIG_FILE, WEIGHTS_FILE]
HUB_PROBE_TIMEOUT_S = 10
MAX_ETAG_TIMEOUT_S = HOUR_S
QUANTILE_LEVELS = [0.1, 0.5, 0.9]


def has_pretrained_extra() -> bool:
    return find_spec("chronos") is not None


@dataclass(frozen=True)
class Chronos2(Method):
    """Chronos-2 as published, without fine-tuning. It reads the targets and the weather columns."""

    source: str = "amazon/chronos-2"
    """A repository on the Hugging Face hub, or a directory with the model's files."""
    context_days: float = 14

    uses_weather: ClassVar[bool] = True
    predicts_spread: ClassVar[bool] = True
    max_calibration_starts: ClassVar[int] = 64

    def __post_init__(self) -> None:
        if not has_pretrained_extra():
            raise InputError("models.missing_pretrained_extra")
        check_range(self, context_days=(1, MAX_LOOKBACK.days))

    @property
    def lookback(self) -> pd.Timedelta:
        return self.context_days * DAY

    def select_inputs(self, log: pd.DataFrame, targets: tuple[str, ...]) -> list[str]:
        return list(select_weather_columns([name for name in log.columns if log[name].notna().any()]))

    def fit(self, task: Task, history: pd.DataFrame) -> Weights:
        # Nothing is learned, but a bad `source` should fail before calibration starts.
        _load_pipeline(self.source)
        return {}

    def predict(self, task: Task, weights: Weights, history: pd.DataFrame, future: pd.DataFrame | None) -> Outlook:
        pipeline = _load_pipeline(self.source)
        context = history.iloc[-pipeline.model_context_length :].astype(np.float32)
        covariates = [
            name for name in task.future_covariates if name not in task.targets and context[name].notna().any()
        ]
        request: dict[str, Any] = {"target": context[list(task.targets)].to_numpy().T.copy()}
        if covariates:
            request["past_covariates"] = {name: context[name].to_numpy().copy() for name in covariates}
        if future is not None and (columns := [name for name in covariates if future[name].notna().all()]):
            steps_per_hour = max(1, task.steps_per_day // 24)
            last_values = context[columns].ffill(limit=steps_per_hour).to_numpy()[-1]
            weather = correct_initial_bias(future[columns].to_numpy(), last_values, columns, task.step.total_seconds())
            weather = clip_weather(weather, columns)
            request["future_covariates"] = dict(zip(columns, weather.T.astype(np.float32), strict=True))
        (quantiles,), _ = pipeline.predict_quantiles([request], task.steps, QUANTILE_LEVELS)
        lower, center, upper = np.sort(quantiles.float().numpy().astype(float)).T
        # Calibration divides errors by the spread, so it must be positive.
        min_spread = 1e-3 * (upper - lower).mean(axis=0) + 1e-6
        return Outlook(center, center - lower + min_spread, upper - center + min_spread)


@cache
def _load_pipeline(source: str) -> Any:
    directory = _resolve_model_directory(source)
    disable_progress_bar()
    # bfloat16 halves the time on processors that support it, and is many times slower on the others.
    capabilities = torch.cpu.get_capabilities()
    dtype = torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32
    # The lazy import resolves here, so that an ImportError is not reported as an incomplete model.
    load_pretrained = Chronos2Pipeline.from_pretrained
    try:
        return load_pretrained(directory, dtype=dtype)
    except Exception as error:
        raise InputError("models.incomplete_chronos_model", path=directory, reason=str(error)) from error


def _resolve_model_directory(source: str) -> Path:
    """Return the directory with the model's files, downloading them on first use."""
    if (directory := Path(source).expanduser()).is_dir():
        return directory
    try:
        cached_paths = [huggingface_hub.try_to_load_from_cache(source, name) for name in MODEL_FILES]
        if all(isinstance(path, str) for path in cached_paths):
            return Path(str(cached_paths[0])).parent
        return _download_model(source)
    except Exception as error:
        raise InputError(
            "models.chronos_download_failed",
            source=source,
            reason=type(error).__name__,
            config_file=CONFIG_FILE,
            weights_file=WEIGHTS_FILE,
        ) from error


def _download_model(source: str) -> Path:
    logger.warning(Message("models.downloading_chronos", source=source))
    # The download retries for minutes where the hub is blocked, so check first that it responds.
    huggingface_hub.model_info(source, timeout=HUB_PROBE_TIMEOUT_S)
    # A very large HF_HUB_ETAG_TIMEOUT overflows the socket timeout. The client lets that variable override its
    # `etag_timeout` argument, so the only way to cap it is the constant that the client reads it into.
    configured_timeout_s = hub_constants.HF_HUB_ETAG_TIMEOUT
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(configured_timeout_s, MAX_ETAG_TIMEOUT_S)
    try:
        return Path(huggingface_hub.snapshot_download(source, allow_patterns=MODEL_FILES))
    finally:
        hub_constants.HF_HUB_ETAG_TIMEOUT = configured_timeout_s
