"""Checks of the history that a forecast starts from. Each finding is a `Caution`."""
