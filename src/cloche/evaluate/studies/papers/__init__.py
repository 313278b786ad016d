"""One study for each paper."""
