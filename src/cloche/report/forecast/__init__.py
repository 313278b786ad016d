"""A forecast as sentences, charts, a table, a page, terminal output and a JSON document."""
