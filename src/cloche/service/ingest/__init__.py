"""From JSON payloads and uploaded files to readings and weather forecasts that are ready to store."""
