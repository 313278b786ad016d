"""HTTP: the API, the dashboard, the metrics and the security middleware."""
