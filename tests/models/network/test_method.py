"""Selection, recalibration and pooling, through `cgqr`."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, Control, cgqr
from calibqr.models.objectives import OBJECTIVES
from tests.simulate import TINY, pinball, skewed, small_fit

DATA = skewed(1000)
LONGER = replace(TINY, steps=200, checkpoints=16, patience=99)


@pytest.mark.parametrize("sharpness", ["interval", "mpiw", "std"])
def test_the_papers_rule_takes_the_sharpest_feasible_candidate(sharpness):
    fit = small_fit("network", DATA, eps=0.08, slack=None, sharpness=sharpness, control=LONGER)
    table = fit.candidates
    assert table.feasible.equals(table.ece <= 0.08)
    assert table.index[table.selected].tolist() == [table[table.feasible].sharpness.idxmin()]
    assert table.step.min() > 0


def test_the_candidates_scores_are_those_of_its_predictions():
    fit = small_fit("network", DATA, eps=0.2)
    rows, chosen = DATA[fit.split == "validation"], fit.candidates.query("selected").iloc[0]
    grid = fit.predict(rows, np.arange(1, 100) / 100)
    ece = (grid.ge(rows.y, axis=0).mean() - grid.columns).abs().mean()
    width = fit.predict(rows, 0.975) - fit.predict(rows, 0.025)
    expected = [ece, width.mean(), pinball(rows.y, grid)]
    assert [chosen.ece, chosen.sharpness, chosen.pinball] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("slack", [None, 0.01])
@pytest.mark.filterwarnings("ignore:eps=.* is below the noise floor")
def test_select_gives_what_a_new_fit_would(slack):
    first = small_fit("network", DATA, eps=0.3, slack=slack, control=LONGER)
    for eps in (1e-4, first.candidates.ece.min()):
        fresh, chosen = (
            small_fit("network", DATA, eps=eps, slack=slack, control=LONGER),
            first.select(eps),
        )
        pd.testing.assert_frame_equal(chosen.interval(), fresh.interval())
        pd.testing.assert_frame_equal(chosen.bounds(), fresh.bounds())
    assert first.eps == 0.3


def test_with_no_feasible_candidate_the_lowest_loss_is_recalibrated():
    with pytest.warns(CalibqrWarning, match="below the noise floor"):
        fit = small_fit("network", DATA, eps=0.001)
    table, bounds = fit.candidates, fit.bounds()
    last = table.iloc[-1]
    assert (last.selected, last.recalibrated, last.feasible, last.pareto) == (
        True,
        True,
        False,
        False,
    )
    assert last.step == table.step[table.pinball[:-1].idxmin()]
    assert bounds.bound.isna().tolist() == [True, False, False]
    assert "eps=" in bounds.note["feasible"]
    assert "recalibrated because" in str(fit.summary(details=True))


@pytest.mark.filterwarnings("ignore:eps=.* is below the noise floor")
def test_without_recalibration_the_error_gives_an_eps_that_works():
    with pytest.raises(CalibqrError, match="No candidate") as refusal:
        small_fit("network", DATA, eps=0.001, recalibrate=False)
    eps = float(re.search(r"Use eps=([\d.]+)", str(refusal.value))[1])
    assert small_fit("network", DATA, eps=eps, recalibrate=False).candidates.feasible.any()
    with pytest.raises(CalibqrError):
        small_fit("network", DATA, eps=0.98 * eps, recalibrate=False)


def test_the_uniform_bound_counts_checkpoints_that_an_early_stop_skipped():
    noise = DATA.assign(y=np.random.default_rng(0).normal(size=len(DATA)))
    control = Control(steps=900, checkpoints=30, patience=2)
    fit = small_fit("network", noise, eps=0.3, control=control, models=[])
    assert len(fit.candidates) < fit.bounds().models["uniform"] == 30


def test_held_out_responses_do_not_steer_training():
    fit = small_fit("network", DATA, eps=0.5, control=replace(TINY, checkpoints=1), models=[])
    moved = DATA.assign(y=DATA.y.where(fit.split == "train", DATA.y + 0.3))
    other = small_fit("network", moved, eps=0.5, control=replace(TINY, checkpoints=1), models=[])
    pd.testing.assert_frame_equal(other.predict(), fit.predict())


def test_objectives_pool_their_candidates():
    names = list(OBJECTIVES)
    fit = small_fit("network", DATA, eps=0.1, objective=names)
    table = fit.candidates.query("not recalibrated")
    assert table.objective.unique().tolist() == names
    assert fit.bounds().models["uniform"] == 4 * len(names)
    alone = small_fit("network", DATA, eps=0.5, objective="qrt").candidates
    assert table.query("objective == 'qrt'").ece.tolist() == alone.ece.tolist()
    assert all(name in str(fit.summary()) for name in names)


def test_a_diverging_objective_is_left_out(monkeypatch):
    def unstable(task):
        return OBJECTIVES["qrt"](replace(task, control=replace(TINY, learning_rate=1e30)))

    monkeypatch.setitem(OBJECTIVES, "unstable", unstable)
    with pytest.warns(CalibqrWarning, match='"unstable" diverged'):
        fit = small_fit("network", DATA, objective=["pinball", "unstable"])
    assert set(fit.candidates.objective) == {"pinball"}
    assert "diverged" in str(fit.summary(details=True))
    with pytest.raises(CalibqrError, match="nothing to select"):
        small_fit("network", DATA, objective="unstable")


def test_the_papers_method_has_two_parts_and_a_candidate_for_each_epoch():
    control = Control.paper(width=16, depth=2, epochs=5)
    fit = cgqr("y ~ x", DATA, eps=0.5, control=control, slack=None, holdout=0)
    assert set(fit.split) == {"train", "validation"}
    assert len(fit.candidates) == 5


def test_progress_shows_only_when_asked_or_watched(capsys):
    small_fit("network", DATA)
    assert capsys.readouterr() == ("", "")
    small_fit("network", DATA, progress=True)
    assert "pinball" in capsys.readouterr().err
