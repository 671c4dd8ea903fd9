"""Time and memory from ten thousand to ten million rows of 35 predictors."""

from pathlib import Path

from reports import datasets, harness
from reports.contenders import measure

HERE = Path(__file__).parent
WIDTH, TEST_ROWS = 35, 100_001


def contest(method: str, rows: int) -> dict[str, float]:
    """Fit on `rows` simulated rows and score on fresh ones."""
    return measure(method, datasets.friedman(rows, WIDTH), datasets.friedman(TEST_ROWS, WIDTH), 0)
