"""The fitting arguments against each other: a mix gives a sound fit, or is a listed refusal.

To try other mixes on other data, set MIX_SEED to a number other than 0.
"""

import html
import itertools
import os
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from calibqr import CalibqrError, load
from calibqr.render import page
from calibqr.render.charts.svg import Drawing
from tests.simulate import METHODS, small_fit

pytestmark = pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")

ARGUMENTS = {"time": "day", "groups": "site", "weights": "w", "monotone": {"x": 1}}
SWITCHES = [*ARGUMENTS, "folds", "copies", "Surv", "effects", "zeros", "conformalize"]
# A mix is refused just if it holds one of these pairs. "effects" is the term (1 | site).
REFUSED = {
    ("Surv", "effects"): r"\(1 \| site\) cannot be fitted to a censored response.*groups='site'",
    ("Surv", "clear"): 'CLEAR cannot fit a censored response.*method="network"',
}
LEVELS = [0.001, 0.025, 0.3, 0.5, 0.7, 0.975, 0.999]
ROWS, SITES, SITE_SPREAD, ZEROS = 1200, 240, 0.5, 0.3


class Mix(NamedTuple):
    """A method, the switches that are on, and the seed of the data."""

    method: str
    switches: tuple[str, ...]
    seed: int = 0

    def __str__(self):
        return "-".join([self.method, *self.switches])

    def has(self, *names):
        return any(name in (self.method, *self.switches) for name in names)

    def refusals(self):
        return [cause for pair, cause in REFUSED.items() if all(map(self.has, pair))]

    def meetings(self):
        """Each way in which three switches, or the method and a switch, meet in this mix."""
        states = [(name, name in self.switches) for name in SWITCHES]
        return {*itertools.combinations(states, 3), *itertools.product([self.method], states)}


EVERY_MIX = [
    Mix(method, tuple(itertools.compress(SWITCHES, on)))
    for method in METHODS
    for on in itertools.product([False, True], repeat=len(SWITCHES))
]


def covering_mixes(seed):
    """Choose a few allowed mixes, among which switches meet in every way that they may."""
    shuffled = [EVERY_MIX[at] for at in np.random.default_rng(seed).permutation(len(EVERY_MIX))]
    unmet, chosen = {mix: mix.meetings() for mix in shuffled[:800] if not mix.refusals()}, []
    while unmet[mix := max(unmet, key=lambda each: len(unmet[each]))]:
        chosen.append(mix._replace(seed=100 * seed + len(chosen)))
        unmet = {each: meetings - unmet[mix] for each, meetings in unmet.items()}
    return chosen


MIXES = covering_mixes(int(os.environ.get("MIX_SEED", "0")))
# So few mixes have proven guarantees that the search may choose none.
MIXES += [Mix("linear", (), 98), Mix("network", ("monotone", "zeros", "conformalize"), 99)]
# Drawing takes most of a report's time, so only these reports keep their figures.
DRAWN = {
    max((mix for mix in MIXES if mix.has(name)), key=lambda mix: len(mix.switches))
    for name in ("Surv", "effects")
}


def predictors(count, rng, start):
    columns = {"x": rng.uniform(0, 4, count), "site": rng.integers(SITES, size=count)}
    return pd.DataFrame(columns).assign(day=pd.date_range(start, periods=count))


def log_response(mix, rows):
    """The mean and spread of 3 log(y), which is normal if y is not 0. It falls with x in places."""
    effects = np.append(np.random.default_rng([mix.seed, 1]).normal(size=SITES), 0)
    spread = SITE_SPREAD * mix.has("groups", "effects")
    x, site = rows.x.to_numpy(), rows.site.to_numpy()
    centre = x + 0.6 * np.sin(2.5 * x) + spread * effects[site.clip(max=SITES)]
    return centre, np.hypot(0.6 + 0.1 * x, spread * (site >= SITES))


def true_shares(mix, rows, values):
    """The mean chances that a row's response is below its value, and that it is at or below it."""
    zeros, values = ZEROS * mix.has("zeros"), values.to_numpy()
    rest = (1 - zeros) * stats.norm.cdf(3 * np.log(values.clip(1e-300)), *log_response(mix, rows))
    return np.mean(rest + zeros * (values > 0)), np.mean(rest + zeros * (values >= 0))


def training_rows(mix):
    rng = np.random.default_rng(mix.seed)
    rows = predictors(ROWS, rng, "2016-01-01")
    y = np.exp(stats.norm.rvs(*log_response(mix, rows), random_state=rng) / 3)
    y *= rng.random(ROWS) >= ZEROS * mix.has("zeros")
    limit = np.exp(rows.x / 3 + rng.normal(0.4, 0.4, ROWS)) if mix.has("Surv") else np.inf
    rows = rows.assign(y=np.minimum(y, limit), seen=y <= limit, w=rng.uniform(0.5, 2, ROWS))
    return pd.concat([rows] * (1 + mix.has("copies")), ignore_index=True)


def new_rows(mix):
    """Later rows by case: those of new sites and, with effects, those of the fitted ones."""
    known = predictors(400, np.random.default_rng([mix.seed, 2]), "2020-01-01")
    new = known.assign(site=known.site + SITES)
    return {"new site": new} | ({"known site": known} if mix.has("effects") else {})


@cache
def fitted(mix):
    formula = ("Surv(y, seen)" if mix.has("Surv") else "y") + " ~ x"
    arguments = {name: value for name, value in ARGUMENTS.items() if mix.has(name)}
    arguments |= {"folds": 2} if mix.has("folds") else {"folds": None, "holdout": 0.4}
    arguments["copies"] = ["auto", "merge" if mix.has("copies") else "keep"][mix.seed % 2]
    formula += " + (1 | site)" * mix.has("effects")
    pooled = {"models": None}
    fit = small_fit(mix.method, training_rows(mix), formula, seed=mix.seed, **pooled | arguments)
    return fit.conformalize() if mix.has("conformalize") else fit


def standard_error(mix, share):
    """That of a share of the rows that size intervals. It rests on the design, not on the fit."""
    rows = ROWS * (0.4 if not mix.has("folds") else 0.5 if mix.has("time") else 1)
    # Kish's factors for these weights and for sites of five rows, and the share that is censored.
    rows /= 1.12 ** mix.has("weights") * 1.7 ** mix.has("groups", "effects")
    return np.sqrt(share * (1 - share) / (rows * 0.75 ** mix.has("Surv")))


@cache
def excess_coverages(mix):
    """By how many standard errors each 80% upper bound covers more than 80%."""
    fit, cases = fitted(mix), new_rows(mix).values()
    covered = [true_shares(mix, new, fit.interval(new, 0.8, side="upper").upper) for new in cases]
    return (np.array(covered)[:, 1] - 0.8) / standard_error(mix, 0.8)


def check_predictions(mix):
    fit = fitted(mix)
    for new in new_rows(mix).values():
        quantiles, ends = fit.predict(new, LEVELS), fit.interval(new, 0.8)
        assert (np.isfinite(quantiles) | ((quantiles > 0) & mix.has("Surv"))).all(axis=None)
        assert (np.diff(quantiles.clip(upper=1e300), axis=1) >= 0).all()
        lower, upper = (true_shares(mix, new, ends[end]) for end in ("lower", "upper"))
        without_ends, with_ends = upper[0] - lower[1], upper[1] - lower[0]
        margin = 3.5 * standard_error(mix, 0.8)
        assert without_ends - margin < 0.8 < with_ends + margin
        if mix.has("monotone"):
            path = new.iloc[[0] * 60].assign(x=np.linspace(-1, 5, 60))
            results = np.hstack([fit.predict(path, LEVELS), fit.interval(path, 0.8)])
            assert np.diff(results.clip(max=1e300), axis=0).min() > -1e-9
    assert np.abs(excess_coverages(mix)).max() < 3.5


def check_summary(mix, summary):
    data, text = training_rows(mix), " ".join(str(summary).split())
    assert summary.rows.get("copies", 0) == ROWS * mix.has("copies")
    assert summary.rows.get("censored", 0) == (~data.seen).sum()
    assert summary.rows.get("folds", 0) == 2 * mix.has("folds")
    assert sum(summary.rows[part] for part in ("train", "validation", "holdout")) == len(data)
    statements = {
        "weights": "Weights enter the loss",
        "time": "The split is by time",
        "copies": "are copies of another row",
        "monotone": "No quantile can fall as x rises",
        "Surv": "Censored loss",
        "effects": "known site",
        "zeros": "point mass",
        "conformalize": "these conformal quantiles",
    }
    # A censored fit has only a floor, and no model of a point mass.
    true = {name for name in statements if mix.has(name)} - {"zeros" * mix.has("Surv")}
    assert {name for name, words in statements.items() if words in text} == true
    is_proven = not mix.has("time", "groups", "weights", "folds", "copies", "Surv", "effects")
    assert fitted(mix).guarantee().proven == is_proven
    assert str(fitted(mix).guarantee()) in summary.notes
    bounds = summary.bounds.dropna(subset="bound")
    # The paper's formula for the feasible candidates is never proven.
    assert (bounds.proven == (is_proven & (bounds.index != "feasible"))).all()
    if "holdout" in bounds.index:
        # One in twenty may exceed a 95% bound, but hardly any by a further standard error.
        assert true_ece(mix) < bounds.bound["holdout"] + standard_error(mix, 0.5)
    if not mix.has("folds", "time", "effects", "Surv", "conformalize"):
        held_out = data[fitted(mix).split == "holdout"].drop_duplicates()
        quantiles = fitted(mix).predict(held_out, [0.025, 0.975])
        weights = held_out.w if mix.has("weights") else None
        width = np.average(quantiles[0.975] - quantiles[0.025], weights=weights)
        assert summary.scores.holdout["width"] == pytest.approx(width, rel=1e-4)


def true_ece(mix):
    """The mean distance of a level from the true shares below and through its quantile."""
    new = new_rows(mix)["known site" if mix.has("effects") and mix.has("time") else "new site"]
    levels = np.arange(0.025, 1, 0.05)
    shares = [true_shares(mix, new, each) for _, each in fitted(mix).predict(new, levels).items()]
    return np.abs(levels - levels.clip(*np.transpose(shares))).mean()


def check_report(mix, fit, path):
    summary = fit.summary()
    text = html.unescape(fit.report(path).read_text("utf-8"))
    failures = summary.findings.query("verdict == 'fail'").message
    for words in (fitted(mix).formula, *summary.notes, *failures):
        assert words in text
    assert f"{summary.metrics['ece']:.3f}" in text
    assert ("inball" in text) != mix.has("Surv")
    assert ("known site" in text) == mix.has("effects")
    assert ("<svg viewBox" in text) == (mix in DRAWN)


@pytest.mark.parametrize("mix", MIXES, ids=str)
def test_a_mix_gives_ordered_quantiles_and_a_true_summary_and_report(mix, tmp_path, monkeypatch):
    fit = fitted(mix)
    check_predictions(mix)
    loaded, new = load(fit.save(tmp_path / "fit")), pd.concat(new_rows(mix).values())[::10]
    assert_frame_equal(loaded.predict(new, LEVELS), fit.predict(new, LEVELS))
    assert_frame_equal(loaded.interval(new, 0.8), fit.interval(new, 0.8))
    check_summary(mix, loaded.summary(details=True))
    if mix not in DRAWN:
        monkeypatch.setattr(page, "drawn", lambda *_: Drawing("", (0, 0, 1, 1), (0, 0, 1, 1)))
    check_report(mix, loaded, tmp_path / "fit.html")


def test_the_mixes_together_cover_as_stated():
    # Their data are independent, so this finds a shared error of about 0.015 in the coverage.
    assert abs(np.mean([excess_coverages(mix)[0] for mix in MIXES])) < 3 / len(MIXES) ** 0.5


def test_a_mix_with_a_refused_pair_names_the_cause():
    refused = [mix for mix in EVERY_MIX if mix.refusals()]
    for at in np.random.default_rng(0).choice(len(refused), 24):
        with pytest.raises(CalibqrError, match="|".join(refused[at].refusals())):
            fitted(refused[at])
