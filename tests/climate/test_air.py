import numpy as np
import pandas as pd
import psychrolib
import pytest

from cloche.climate import air

psychrolib.SetUnitSystem(psychrolib.SI)
TEMP, RH = (grid.ravel() for grid in np.meshgrid(np.linspace(1, 50, 50), [1, *range(5, 100, 5), 99.0]))


def get_reference_pressure(temp, rh):
    return psychrolib.GetVapPresFromRelHum(temp, rh / 100) / 1000


def get_reference_humidity(temp, rh):
    ratio = psychrolib.GetHumRatioFromRelHum(temp, rh / 100, 101325)
    return 1000 * ratio / psychrolib.GetMoistAirVolume(temp, ratio, 101325)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda temp, rh: air.saturation_pressure(temp), lambda temp, rh: get_reference_pressure(temp, 100)),
        (air.vpd, lambda temp, rh: get_reference_pressure(temp, 100) - get_reference_pressure(temp, rh)),
        (air.absolute_humidity, get_reference_humidity),
        (air.humidity_deficit, lambda temp, rh: get_reference_humidity(temp, 100) - get_reference_humidity(temp, rh)),
        (
            lambda temp, rh: air.leaf_vpd(temp, rh, 2),
            lambda temp, rh: get_reference_pressure(temp + 2, 100) - get_reference_pressure(temp, rh),
        ),
    ],
)
def test_agrees_with_psychrolib(function, reference):
    np.testing.assert_allclose(function(TEMP, RH), np.vectorize(reference)(TEMP, RH), rtol=0.005)


def test_dew_point_agrees_with_psychrolib_also_where_it_is_a_frost_point():
    expected = np.vectorize(psychrolib.GetTDewPointFromRelHum)(TEMP, RH / 100)
    assert expected.min() < -30
    np.testing.assert_allclose(air.dew_point(TEMP, RH), expected, atol=0.1)


def test_below_freezing_humidity_is_over_water():
    over_ice = psychrolib.GetSatVapPres(-10) / 1000
    assert air.saturation_pressure(-10) / over_ice == pytest.approx(1.10, abs=0.005)
    assert air.dew_point(-10, 100) == -10


def test_a_leaf_at_the_dew_point_has_no_deficit():
    assert air.leaf_vpd(20, 70, air.dew_point(20, 70) - 20) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("formula", [air.vpd, air.leaf_vpd, air.dew_point, air.absolute_humidity, air.humidity_deficit])
def test_extremes_are_finite_and_gaps_stay_gaps(formula):
    result = formula(pd.Series([-40, 70, 20, 20.0]), pd.Series([0, 100, 0, np.nan]))
    assert np.isfinite(result).tolist() == [True, True, True, False]
    assert isinstance(result, pd.Series)
