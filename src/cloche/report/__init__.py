"""Presentation of results: wording, charts, pages, terminal output, CSV and JSON."""
