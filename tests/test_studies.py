"""The studies use the package's inner modules, and are too slow to run here."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "reports").glob("*/*.py")
    if "__main__" in path.read_text()
)


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_study_finds_what_it_imports(script):
    assert importlib.import_module(script).__doc__
