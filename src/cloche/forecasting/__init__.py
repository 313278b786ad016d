"""The use cases that the command line, `brief` and the service share, each with a typed request and result."""
