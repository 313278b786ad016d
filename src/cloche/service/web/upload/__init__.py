"""Uploads over HTTP: the request, the preview before storing, and the choices that the preview offers."""
