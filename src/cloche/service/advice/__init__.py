"""Serving stored advice. `jobs.advice` computes it."""
