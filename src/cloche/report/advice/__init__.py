"""Advice for its readers: the wording, the terminal view, the page, the JSON and the plan as a file."""
