"""Event probabilities over sample paths, as typed values with no wording."""
