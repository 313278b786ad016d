"""What the tests of uploads share."""

import pandas as pd


def build_day_first_csv(log, day, rows=slice(144)):
    table = log[["air_temp", "air_rh"]].iloc[rows].round(1).set_axis(["Temperature", "Humidity"], axis=1)
    table.index = pd.date_range(day, periods=len(table), freq="10min", name="time")
    return table.assign(Probe2=table["Temperature"] + 3).to_csv(date_format="%d/%m/%Y %H:%M")


def build_two_location_csv(log):
    """Return a table whose column `Location` has North, with the readings of `log`, and a colder, damper South."""
    north = log[["air_temp", "air_rh"]].iloc[:300].round(1).set_axis(["Temperature", "Humidity"], axis=1)
    south = north.assign(Temperature=north["Temperature"] - 1, Humidity=(north["Humidity"] + 4).clip(upper=100))
    return pd.concat([north.assign(Location="North"), south.assign(Location="South")]).sort_index().to_csv()
