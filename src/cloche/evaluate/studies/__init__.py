"""Each paper's experiments, run on the user's log."""

from cloche.evaluate.studies.runner import STUDIES, Result, study

__all__ = ["STUDIES", "Result", "study"]
