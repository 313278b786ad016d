"""Alerts: episodes that open and close once, and their delivery through Apprise and MQTT."""
