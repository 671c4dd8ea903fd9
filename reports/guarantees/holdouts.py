"""One fitted model and many fresh holdouts: the exact bound, and each kind of interval."""

import itertools
from functools import cache

import numpy as np

from calibqr import Fit, cgqr
from reports.guarantees.truth import FORMULA, NOISES, REGIONS, Population, simulate

MODELS = ("default", "poor")
SIZES = (59, 100, 300, 1000)
REPEATS = {"normal": 100, "skewed": 100, "heavy-tailed": 100, "counts": 20, "half zeros": 20}
TIED = ("counts", "half zeros")
MEAN_COVERAGE = {"upper 80%": 0.8, "lower 90%": 0.9, "both 90%": 0.9}
TOLERANCE = {"upper 95/95": 0.95, "both 90/80": 0.8}  # With their confidence.
ROWS_BY_REGION = 300  # From here the small region nearly always has a guarantee of its own.
_SEEDS = {key: 10_000 * i for i, key in enumerate(itertools.product(NOISES, MODELS), 1)}


@cache
def fitted(noise: str, model: str) -> Fit:
    """Return the default network, or a line that sees no useful predictor and wrong responses."""
    data = simulate(noise, 2000, 0)
    if model == "default":
        return cgqr(FORMULA, data)
    wrong = data.assign(y=2 * data.y + (noise not in TIED))
    return cgqr("y ~ idle", wrong, method="linear", discrete=noise == "counts")


def holdout_trials(noise: str, model: str, rows: int) -> list[dict[str, float]]:
    """Calibrate one model on fresh holdouts, and return the true scores of what it then gives."""
    truth, fit, results = Population(noise), fitted(noise, model), []

    def covered(each: Fit, level: float, **options: object) -> float:
        return truth.covered(each.interval(truth.x, level, **options)).mean()

    before = truth.miscalibration(fit)
    for repeat in range(REPEATS[noise]):
        holdout = simulate(noise, rows, _SEEDS[noise, model] + repeat)
        plain = fit.calibrate(holdout)
        conformal = plain.conformalize()
        ece = truth.miscalibration(conformal)
        bound, half = (conformal.bounds(c).bound["holdout"] for c in (0.95, 0.5))
        scores = {
            "ECE before": before,
            "ECE after": ece,
            "bound": bound,
            "fails at 95%": ece > bound,
            "fails at 50%": ece > half,
            "upper 80%": covered(plain, 0.8, side="upper"),
            "lower 90%": covered(plain, 0.9, side="lower"),
            "both 90%": covered(conformal, 0.9),
            "upper 95/95": covered(plain, 0.95, side="upper", confidence=0.95) >= 0.95,
            "both 90/80": covered(conformal, 0.9, confidence=0.8) >= 0.9,
        }
        if rows >= ROWS_BY_REGION:
            within = plain.conformalize(by="region")
            for name, each in {"without by": conformal, "with by": within}.items():
                shares = truth.covered(each.interval(truth.x, 0.9)).groupby(truth.x.region).mean()
                scores |= {f"{region}, {name}": shares[region] for region in REGIONS}
        results.append({name: float(np.asarray(value)) for name, value in scores.items()})
    return results
