"""The physical model of climate/greenhouse, fitted to one log, which gives the effect of a plan."""
