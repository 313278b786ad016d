"""Fitting a model's blend weights and intervals to its errors on held-out rows."""
