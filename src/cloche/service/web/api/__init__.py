"""The HTTP API. /docs shows the routes' docstrings, and their names are OpenAPI's operation ids."""
