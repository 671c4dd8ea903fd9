"""Scoring one fit, and naming its blunders. The scores share no code with calibqr's."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from calibqr import CalibqrError, Fit, cgqr
from reports.datasets import LEVELS
from reports.robustness.cases import Case

FAR, COVERAGE = 0.001, 0.9
_OVER_FOREST, _OVER_MARGINAL, _IN_SEGMENT, _OVER_FLAT_MEAN = 1.3, 1.2, 2, 2
_SEGMENT_ROWS, _SEGMENT_TEST_ROWS = 40, 10
# Without noise a forest's loss can be 0. This share of the marginal loss counts as none.
_NEGLIGIBLE = 0.001


def losses(responses: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return each row's pinball loss, as a mean over its responses and the standard levels."""
    residual, tau = responses[:, :, None] - quantiles[:, None, :], np.array(LEVELS)
    return np.maximum(tau * residual, (tau - 1) * residual).mean(axis=(1, 2))


def horizon(case: Case) -> tuple[float, float]:
    """Return the range within which a case is scored: on a censored side, what its rows reach.

    Ten rows are recorded beyond each end, so that a fit's own training rows reach that far too.
    """
    if not case.formula.startswith("Surv("):
        return -np.inf, np.inf
    ends = case.train[["low", "high"]].to_numpy()
    low, high = np.where(np.isinf(ends), ends[:, ::-1], ends).T
    recorded = np.sort(low[np.isfinite(low)])[9], np.sort(high[np.isfinite(high)])[-10]
    first, last = np.where(np.isinf(ends).any(axis=0), recorded, [-np.inf, np.inf])
    return float(first), float(last)


def restricted(case: Case) -> Case:
    """Return the case whose true responses are min(Y, follow-up), for every contender alike."""
    if np.isinf(ends := horizon(case)).all():
        return case
    train = case.train.assign(y=case.train.y.clip(*ends))
    return replace(case, train=train, responses=case.responses.clip(*ends))


def _mean(fit: Fit, case: Case) -> np.ndarray:
    """Return the mean of the restricted response."""
    if np.isinf(ends := horizon(case)).all():
        return fit.mean(case.test).to_numpy()
    return fit.predict(case.test, (np.arange(200) + 0.5) / 200).to_numpy().clip(*ends).mean(axis=1)


def is_absurd(values: np.ndarray, responses: np.ndarray) -> bool:
    """Tell whether some value lies beyond the responses' range by more than 10 times that range."""
    beyond = abs(values - values.clip(responses.min(), responses.max()))
    return bool((beyond > 10 * np.ptp(responses)).any())


def forest_losses(case: Case) -> list[float]:
    """Return each test row's loss under an untuned quantile forest."""
    from quantile_forest import RandomForestQuantileRegressor

    case = restricted(case)
    both = pd.concat([case.train[case.test.columns], case.test])
    x, rows = pd.get_dummies(both, drop_first=False).to_numpy(float), len(case.train)
    # The forest works in single precision. It can split a missing value off as the lowest.
    x = np.nan_to_num(x, nan=-np.inf).clip(-1e30, 1e30)
    forest = RandomForestQuantileRegressor(60, min_samples_leaf=5, random_state=0)
    forest.fit(x[:rows], case.train.y)
    return losses(case.responses, forest.predict(x[rows:], quantiles=LEVELS)).tolist()


def _marginal_losses(case: Case) -> np.ndarray:
    return losses(case.responses, np.quantile(case.train.y, LEVELS, method="inverted_cdf")[None])


def _segments(case: Case) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the test rows of each level, and of each quarter of a column with many values."""
    for name in case.test:
        fitted, tested = case.train[name], case.test[name]
        if fitted.dtype.kind in "iuf" and fitted.nunique() > 10:
            cuts = np.unique(fitted.quantile([0.25, 0.5, 0.75]))
            fitted, tested = (pd.Series(cuts.searchsorted(each)) for each in (fitted, tested))
        for level, rows in fitted.value_counts().items():
            inside = (tested == level).to_numpy()
            if rows >= _SEGMENT_ROWS and inside.sum() >= _SEGMENT_TEST_ROWS:
                yield f"{name} = {level}", inside


def _worst_segment(case: Case, ours: np.ndarray, forest: np.ndarray) -> tuple[float, str]:
    """Return the largest ratio of losses in a segment, less two standard errors of its own.

    Among hundreds of small segments, some would otherwise reach any ratio by chance.
    """
    found, none = [(0.0, "")], _NEGLIGIBLE * _marginal_losses(case).mean()
    for name, inside in _segments(case):
        # A segment that varies is judged on its own scale, however small that is.
        spread = np.abs(case.responses[inside] - np.median(case.responses[inside])).mean()
        slight = min(none, _NEGLIGIBLE * spread) or none
        own, other = ours[inside] + slight, forest[inside] + slight
        ratio = own.mean() / other.mean()
        error = (own - ratio * other).std() / np.sqrt(len(own)) / other.mean()
        found.append((ratio - 2 * error, name))
    return max(found)


def fitted(case: Case, seed: int = 0) -> Fit:
    """Fit a case as a user would."""
    return cgqr(case.formula, case.train, seed=seed, device="cpu", progress=False, **case.arguments)


def _scores(fit: Fit, case: Case, forest: np.ndarray | None) -> dict[str, Any]:
    table = fit.predict(case.test, [FAR, *LEVELS, 1 - FAR]).to_numpy()
    interval = fit.interval(case.test, COVERAGE)[["lower", "upper"]].to_numpy()
    means, every = _mean(fit, case), np.append(case.train.y, case.responses)
    values = np.column_stack([table, interval, means])
    case, ends = restricted(case), horizon(case)
    # Past the follow-up, an infinite quantile says that it is not reached.
    values = values if np.isinf(ends).all() else values[np.isfinite(values)]
    y, table, (lower, upper) = case.responses, table.clip(*ends), interval.clip(*ends).T[..., None]
    ours, marginal = losses(y, table[:, 1:-1]), _marginal_losses(case).mean()
    sized_on = (fit.split == "holdout").sum() or fit.folds.notna().sum()
    sized_on *= (case.units or len(case.train)) / len(case.train)
    errors = np.square(y - means[:, None]).mean()
    none = _NEGLIGIBLE * (marginal or case.train.y.std())
    # Rounding must not count a response as beyond a quantile that it equals.
    slight = 1e-9 * np.abs(y)
    scores = {
        "marginal": (ours.mean() + none) / (marginal + none),
        "coverage": np.mean((lower <= y + slight) & (y - slight <= upper)),
        "coverage_error": np.sqrt(COVERAGE * (1 - COVERAGE) * (1 / sized_on + 1 / y.size)),
        "ties": np.mean((lower == y) | (y == upper)),
        "interval_score": np.mean(upper - lower + 20 * np.abs(y - y.clip(lower, upper)))
        / (marginal + none),
        "below": np.sum(y + slight < table[:, :1]),
        "above": np.sum(y - slight > table[:, -1:]),
        "mean": errors / np.square(y - case.train.y.mean()).mean(),
        "absurd": is_absurd(values, every[np.isfinite(every)]),
        "copies": fit._state.setup.counts.get("copies", 0),
    }
    if forest is not None:
        scores["forest"] = (ours.mean() + none) / (forest.mean() + none)
        scores["segment"], scores["worst_segment"] = _worst_segment(case, ours, forest)
    return scores


def _blunders(scores: dict[str, Any], case: Case) -> list[str]:
    # Even the largest of n responses is passed with chance 1 / n.
    allowed = (5 * FAR + 3 / (case.units or len(case.train))) * case.responses.size
    # Straight lines are not expected to match a forest on curves.
    is_flexible = case.arguments.get("method") != "linear"
    found = {
        "forest": is_flexible and scores.get("forest", 0) > _OVER_FOREST,
        "marginal": not scores["marginal"] <= _OVER_MARGINAL,
        "segment": is_flexible and scores.get("segment", 0) > _IN_SEGMENT,
        "coverage": COVERAGE - scores["coverage"] > max(0.03, 3 * scores["coverage_error"]),
        "tail": max(scores["below"], scores["above"]) > stats.poisson.ppf(0.99, allowed),
        "mean": not scores["mean"] <= _OVER_FLAT_MEAN,
        "absurd": scores["absurd"],
    }
    return [name for name, is_found in found.items() if is_found]


def trial(case: Case, forest: np.ndarray | None = None) -> dict[str, Any]:
    """Fit a case, and return its scores, its blunders, and whether a finding owns up to them."""
    facts = {"case": case.description, "rows": len(case.train), "tested": case.responses.size}
    facts |= {"method": "network"} | case.arguments
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        try:
            fit = fitted(case)
        except CalibqrError as error:
            return facts | {"refused": str(error)}
        facts["seconds"] = time.process_time() - start
        scores = _scores(fit, case, forest)
        blunders = _blunders(scores, case)
        is_silent = bool(blunders) and not (fit.summary().findings.verdict == "fail").any()
    return facts | scores | {"blunders": " ".join(blunders), "silent": is_silent}
