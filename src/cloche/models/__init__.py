"""Forecasting methods, and what is done once around all of them: training, calibration and serialization.

Start with `contract.py`, which says what a method implements, and `model.py`, which says what a forecast does.
"""
