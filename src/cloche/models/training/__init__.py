"""Training a model: on one log, from a specification, or for each greenhouse in a directory."""
