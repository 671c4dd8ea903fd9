import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import engel

from calibqr import CalibqrError, CalibqrWarning, cgqr, clear, load
from calibqr.calibration.metrics import STANDARD_LEVELS, pinball
from calibqr.diagnostics.inspection import Inspection
from calibqr.diagnostics.scores import quantiles_of
from tests.render.pages import undrawn
from tests.simulate import skewed, small_fit


def simulate(n):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, n)
    return pd.DataFrame({"x": x, "z": random.normal(size=n), "y": random.normal(3 * x**2)})


def flat(summary):
    """Return the printout with single spaces, however its lines wrap."""
    return " ".join(str(summary).split())


@pytest.fixture(scope="module")
def fit():
    data = simulate(1010)
    data.loc[:9, "y"] = np.nan
    return cgqr("y ~ x + z", data, folds=None, effort="quick")


def test_the_call_and_rows_come_first_then_the_findings_then_the_evidence(fit):
    text, counts = str(fit.summary(details=True)), fit.split.value_counts()
    parts = f"{counts['train']} training, {counts['validation']} validation, {counts['holdout']}"
    in_order = [
        'Call: cgqr("y ~ x + z", eps=0.05, folds=None, effort="quick")',
        f"Rows: 1,000 ({parts} holdout); 10 dropped for missing values",
        *["Findings", "Selection", "Scores", "the true ECE is at most", "Permutation", "Partial"],
    ]
    places = [text.index(words) for words in in_order]
    assert places == sorted(places)
    assert max(map(len, text.splitlines())) <= 100


def test_printed_numbers_are_the_attributes(fit):
    summary = fit.summary(details=True)
    ece, x = summary.scores.loc["ece"], summary.importance.iloc[0]
    assert f"ECE {ece['validation']:.3f} {ece['holdout']:.3f}" in flat(summary)
    assert f"{fit.bounds().loc['holdout', 'bound']:.3f} holdout" in flat(summary)
    assert f"x {x['loss']:,.1%} {x['centre']:,.1%}" in flat(summary)
    pd.testing.assert_frame_equal(summary.importance, fit.importance())


def test_the_scores_of_the_fit_and_of_its_diagnosis_agree(fit):
    summary, names = fit.summary(), ["n", "ece", "pinball", "coverage", "width"]
    measured = {name: summary.metrics[name] for name in names}
    assert summary.scores.loc[names, "holdout"].to_dict() == pytest.approx(measured, rel=1e-4)


def test_a_curve_is_found_to_beat_a_line(fit):
    summary = fit.summary()
    assert summary.findings.set_index("check").loc["skill over linear", "verdict"] == "pass"
    assert float(summary.effects.set_index("term").loc["x", "lowest_at"]) == pytest.approx(
        0, abs=0.6
    )


def test_to_dict_is_strict_json(fit):
    plain = json.loads(json.dumps(fit.summary().to_dict(), allow_nan=False))
    assert [row["row"] for row in plain["bounds"]] == ["feasible", "uniform", "holdout"]
    assert plain["metrics"]["interval_coverage"] is None


def test_a_fit_to_32_rows_is_frank():
    fit = cgqr("y ~ x", simulate(32), eps=0.2, folds=None, effort="quick")
    summary = fit.summary(details=True)
    assert "the validation rows also chose the model" in fit.guarantee().reasons
    verdicts = summary.findings.set_index("check")["verdict"]
    assert "pass" not in set(verdicts)
    assert verdicts["rows used"] == "note"
    for words in ("Too few rows to tell", "too loose to mean much", str(fit.guarantee())):
        assert words in flat(summary)


def test_linear_summary_prints_the_coefficients_of_r_at_each_level():
    levels = [0.1, 0.5, 0.9]
    fit = cgqr(
        "foodexp ~ income", engel.load_pandas().data, method="linear", holdout=0, quantiles=levels
    )
    text = str(fit.summary(details=True))
    assert re.findall(r"Coefficients at tau = (\S+)", text) == ["0.1", "0.5", "0.9"]
    # quantreg's rq(foodexp ~ income, tau = c(0.1, 0.5, 0.9), data = engel)
    estimates = re.findall(r"^  (?:Intercept|income) +([\d.]+)  ", text, re.MULTILINE)[:6]
    assert list(map(float, estimates)) == [110.14, 0.40177, 81.482, 0.56018, 67.351, 0.6863]
    assert "235 to train it), so the figures are optimistic" in flat(text)


def test_clear_summary_gives_its_parameters_and_the_source_of_the_width():
    fit = clear("y ~ x", simulate(400), bootstraps=5, folds=None, effort="quick")
    summary = fit.summary(details=True)
    assert summary.parameters == {"lambda": fit.lambda_, "gamma1": fit.gamma1, "gamma2": fit.gamma2}
    assert f"gamma1 {fit.gamma1:.4g}" in flat(summary)
    assert "dominates" in flat(summary)


@pytest.fixture(scope="module")
def small():
    return cgqr(
        "y ~ x",
        simulate(250),
        eps=0.1,
        method="linear",
        validation=0.2,
        quantiles=[0.025, 0.5, 0.975],
    )


def test_all_that_needs_more_rows_is_one_line(small, tmp_path):
    unsure = small.evaluate().findings.query("verdict == 'unknown'")["check"]
    assert len(unsure) >= 4
    page = undrawn(small, tmp_path / "report.html")
    for text in (
        flat(small.summary(details=True)),
        small.summary(details=True)._repr_html_(),
        page,
    ):
        (line,) = re.findall(r"Too few rows to tell[^.]*", text)
        assert all(check in line for check in unsure)
        assert "folds=5" not in text


def test_coefficients_come_first_and_bounds_that_do_not_exist_get_no_table(tmp_path):
    fit = cgqr("y ~ x", simulate(200), method="linear", holdout=0, quantiles=[0.25, 0.5, 0.75])
    page = undrawn(fit, tmp_path / "report.html")
    assert page.index("Coefficients for the quantiles") < page.index("<h2>How good it is")
    for text in (str(fit.summary(details=True)), page):
        assert "There is no bound on the true ECE: no " in text
        assert "the true ECE is at most" not in text


def test_a_summary_that_was_stored_with_greek_letters_prints_in_ascii():
    path = Path(__file__).parents[1] / "storage" / "saved" / "format-1-no-rows-clear.calibqr"
    text = str(load(path).summary())
    assert text.isascii()
    assert "lambda = " in text


def test_a_cross_fitted_model_is_set_against_lines_that_are_cross_fitted_too():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(120, 5)), columns=[*"abcdy"])
    looking = Inspection(small_fit("network", data, "y ~ .", folds=3)._state)
    rows, levels = looking.rows, np.array(STANDARD_LEVELS)
    data["y"] *= np.where(data.index.isin(rows.positions[rows.folds == 0]), -1, 1)
    moved = Inspection(small_fit("network", data, "y ~ .", folds=3)._state)
    lines, others = (each._lines(each.rows, levels) for each in (looking, moved))
    assert others[rows.folds == 0] == pytest.approx(lines[rows.folds == 0], abs=0.02)
    assert others[rows.folds == 1] != pytest.approx(lines[rows.folds == 1], abs=0.02)
    own = quantiles_of(looking.forecasts, rows, levels)
    skill = 1 - pinball(rows.y, own, levels).mean() / pinball(rows.y, lines, levels).mean()
    assert looking.assessment(0.95).skill.loc["linear", "skill"] == pytest.approx(skill)


def test_the_summary_fits_a_screen_and_leads_with_the_effects(fit):
    summary = fit.summary()
    lines, text = str(summary).splitlines(), flat(summary)
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    pd.testing.assert_frame_equal(summary.terms, fit.marginal_effects())
    bounds, median = fit.bounds().bound, summary.terms.iloc[1]
    in_order = [
        "effects on the quantiles of y, per unit (standard errors) 10% 50% 90% Importance x",
        f"{median.estimate:.2f} ({median.std_error:.2f})",
        "lower than with no predictors",
        "at least 95% coverage (proven); mean width",
        f"Theorem 3.2: {bounds['feasible']:.3f}, from 150 validation rows",
        "Pareto front",
        "passed",
    ]
    places = [text.index(words) for words in in_order]
    assert places == sorted(places)
    assert "too loose" not in text
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)


def test_many_terms_and_levels_still_fit_a_screen():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(600, 9))).add_prefix("x")
    data = data.assign(g=random.choice(list("abcdefghijklmnop"), 600))
    data["y"] = 3 * data.x8 + 4 * (data.g == "k") + random.normal(size=600)
    for method in ("network", "linear"):
        text = str(cgqr("y ~ .", data, method=method, folds=None).summary())
        shown = text[text.index("(standard errors)") :]
        assert len(shown.splitlines()) <= 25
        assert re.search(r"x8 .*\n.*g\[(T\.)?k\]", shown, re.DOTALL)
        assert "Not shown" in " ".join(shown.split())


def test_a_failed_check_and_its_remedy_come_before_the_table():
    text = str(cgqr("y ~ x", simulate(2000), method="linear").summary())
    assert text.index('try method="network"') < text.index("Coefficients for")


def test_without_a_feasible_candidate_the_least_eps_is_given():
    with pytest.warns(CalibqrWarning, match="noise floor"):
        fit = small_fit("network", simulate(300), "y ~ x", eps=0.001)
    least = float(re.search(r"the least eps for that is ([\d.]+)", flat(fit.summary()))[1])
    assert "feasible candidate" in flat(fit.select(least + 0.05).summary()).split("Theorem")[1]


@pytest.mark.parametrize("method", ["network", "linear"])
def test_zeros_get_effects_on_the_chance_and_on_the_mean(method):
    data = simulate(600)
    fit = small_fit(method, data.assign(y=data.y.clip(0) * (data.z > 0)), "y ~ x + z")
    assert "P(y > 0) Mean" in flat(fit.summary())
    terms = fit.summary().terms
    assert (
        terms[terms.above.isna()].estimate.tolist()
        == fit.marginal_effects(of="mean").estimate.tolist()
    )


def test_censored_times_get_effects_on_survival():
    data = simulate(600).eval("t = exp(z + y / 20)")
    fit = small_fit(
        "network", data.assign(seen=data.t < 3, t=data.t.clip(0, 3)), "Surv(t, seen) ~ z"
    )
    assert flat(fit.summary()).count("P(t > ") == 3
    assert (fit.summary().terms.lower > 0).all()


def test_tables_for_a_paper_keep_the_users_text_as_text(tmp_path):
    name, level = "<b>_$x$ & 5%", "[a] \\ #1"
    data = simulate(300).assign(g=["A", level] * 150).rename(columns={"z": name})
    fit = small_fit("network", data, "y ~ .")
    latex, page = fit.summary().as_latex(), fit.summary().as_html()
    assert r"\textless{}b\textgreater{}\_\$x\$ \& 5\%" in latex
    assert r"g{[}{[}a{]} \textbackslash{} \#1{]}" in latex
    assert [line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")] == [4] * 4
    assert "<b>" not in page
    assert "&lt;b&gt;_$x$ &amp; 5%" in page
    assert load(fit.save(tmp_path / "fit")).summary().as_latex() == latex
    with pytest.raises(CalibqrError, match="no predictors"):
        small_fit("network", data, "y ~ 1").summary().as_latex()


def test_a_report_reads_in_order_and_takes_a_title_and_a_level(fit, tmp_path):
    page = undrawn(fit, tmp_path / "report.html", title="Rents <2026>", level=0.8)
    in_order = [
        "<h1>Rents &lt;2026&gt;",
        'class="verdict"',
        "Coverage of the 80% prediction interval",
        "<h2>What the model says",
        "confidence band",
        "<h2>How good it is",
        "Pareto position",
        "<summary>How the model was trained",
    ]
    places = [page.index(words) for words in in_order]
    assert places == sorted(places)
    assert page.count('<li class="pass">') == 1
    captions = " ".join(re.findall(r"<figcaption>(.*?)</figcaption>", page))
    assert not re.search(r"\w\(\)|\beps\b", captions)


def test_an_interaction_does_not_lend_its_importance_to_noise():
    data = skewed(600).assign(noise=np.random.default_rng(3).normal(size=600))
    lines = str(small_fit("network", data, "y ~ x * noise + g").summary()).splitlines()
    [line] = (each for each in lines if each.startswith("  noise"))
    assert int(line.split()[-1].removesuffix("%")) < 10


def test_coefficients_are_named_with_their_scale_and_their_reference_level():
    data = skewed(300).eval("y = exp(y / 10)").rename(columns={"z": "β"})
    summary = small_fit("linear", data, "log(y) ~ x + β + g").summary()
    assert "Coefficients for the quantiles of log(y)" in str(summary)
    assert "Levels are compared with g[a]" in str(summary)
    assert "$\\beta$ &" in summary.as_latex()


def test_a_crowded_summary_keeps_to_a_screen_and_shows_every_term():
    rng, name = np.random.default_rng(0), "the_response_" * 4
    data = pd.DataFrame(rng.normal(size=(400, 5)) * 1e4, columns=[name, *"abcd"])
    data = data.assign(year=rng.integers(70, 83, 400), origin=rng.integers(3, size=400))
    formula = f"{name} ~ a + b + c + d + factor(origin) + factor(year)"
    fit = small_fit("linear", data[::2], formula).conformalize(data[1::2])
    lines = str(summary := fit.summary()).splitlines()
    assert "fail" not in set(summary.findings.verdict)
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    assert all(any(line.startswith(f"  {term} ") for line in lines) for term in "abcd")
