"""The days after the first, which a model's members do not forecast."""
