"""The studies use the package's inner modules, and are too slow to run here."""

import importlib
from pathlib import Path

import pytest

from calibqr import Control
from reports import datasets
from reports.pareto.trial import trial

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "reports").glob("*/*.py")
    if "__main__" in path.read_text()
)


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_study_finds_what_it_imports(script):
    assert importlib.import_module(script).__doc__


def test_a_trial_of_the_paper_scores_its_front_on_the_test_rows():
    result = trial(datasets.friedman(600, 6), "pinball", Control(), seed=0)
    assert result["least_ece"] == min(point["validation"]["ece"] for point in result["front"])
    assert all(0.7 < point["recalibrated"]["coverage"] <= 1 for point in result["front"])
