"""Forecast a greenhouse's temperature, humidity and CO2 from the logs its owner already has."""

# The imports are lazy so that `cloche --help` does not load pandas.
from cloche.errors import InputError
lazy from cloche.cluster import on_cluster
lazy from cloche.evaluate.comparison import Comparison, compare
lazy from cloche.evaluate.studies import study
lazy from cloche.logs import read
lazy from cloche.models.forecast import Forecast
lazy from cloche.models.model import Model, load
lazy from cloche.models.plans.edits import edit_plan
lazy from cloche.models.sensor import VirtualSensor, virtual_sensor
lazy from cloche.models.training.directory import train_folder
lazy from cloche.models.training.trainer import train
lazy from cloche.report.advice.api import Advice, advise
lazy from cloche.weather.files import read_weather
lazy from cloche.weather.history import add_past_weather
lazy from cloche.weather.providers.fetching import fetch_weather

__all__ = [
    "Advice",
    "Comparison",
    "Forecast",
    "InputError",
    "Model",
    "VirtualSensor",
    "add_past_weather",
    "advise",
    "compare",
    "edit_plan",
    "fetch_weather",
    "load",
    "on_cluster",
    "read",
    "read_weather",
    "study",
    "train",
    "train_folder",
    "virtual_sensor",
]
