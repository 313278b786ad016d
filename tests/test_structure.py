"""Limits on the source tree that import-linter cannot express."""

from collections import Counter
from pathlib import Path

import cloche

MAX_MODULES_PER_PACKAGE = 14


def test_no_package_has_too_many_modules():
    module_counts = Counter(path.parent for path in Path(cloche.__file__).parent.rglob("*.py"))
    assert len(module_counts) > 20
    assert {path.name: count for path, count in module_counts.items() if count > MAX_MODULES_PER_PACKAGE} == {}
