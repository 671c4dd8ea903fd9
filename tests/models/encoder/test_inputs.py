"""Scales, indicators, target encodings and units, against what they are meant to be."""

import numpy as np
import pandas as pd
import pytest

from calibqr import Control, cgqr
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.encoder.factors import FOLDS, Indicators, target_encode
from calibqr.models.encoder.numeric import NumericScaler
from calibqr.models.encoder.units import LevelUnits, factor_with_own_units
from tests.simulate import skewed

RNG = np.random.default_rng(0)
NUMBERS = np.column_stack([RNG.lognormal(size=500), np.ones(500), RNG.random(500) < 0.3])
CODES, NOISE = RNG.integers(4, size=(2000, 2)), RNG.normal(size=2000)


def test_inputs_ignore_the_units_keep_the_order_and_leave_out_a_constant():
    inputs, _ = NumericScaler.fit(NUMBERS).transform(NUMBERS)
    converted = 1e6 * NUMBERS - 40
    np.testing.assert_allclose(
        NumericScaler.fit(converted).transform(converted)[0], inputs, 0, 1e-9
    )
    assert len(inputs) == 2
    assert np.array_equal(np.argsort(inputs[0]), np.argsort(NUMBERS[:, 0]))


def test_a_wild_value_gives_a_bounded_input():
    wild = np.array([[1e300, 1, 0], [-1e300, 1, 0]])
    assert np.abs(np.hstack(NumericScaler.fit(NUMBERS).transform(wild))).max() < 20


def test_indicators_average_zero_and_an_unknown_level_is_the_average():
    indicators = Indicators.fit(CODES, [0, 1], (4, 4))
    assert indicators.transform(CODES).mean(axis=1) == pytest.approx(np.zeros(8), abs=1e-12)
    assert not indicators.transform(np.array([[-1, -1]])).any()


def test_a_target_encoding_finds_each_levels_shift_but_never_reads_the_rows_own_fold():
    level, ones = CODES[:, 0], np.ones(2000)
    y = 3.0 * level + NOISE
    table = target_encode(level, 4, y, ones)
    assert table[-1, :4, 0] == pytest.approx(3 * np.arange(4) - y.mean(), abs=0.15)
    moved = target_encode(level, 4, y + 5 * ((level == 0) & (np.arange(2000) % FOLDS == 0)), ones)
    changes = (moved - table)[:, 0, 0] - (moved - table)[:, 1, 0]
    assert abs(changes[0]) < 0.01
    assert changes[1:].min() > 0.3


def test_units_go_to_the_factor_whose_levels_differ_in_scale_whatever_one_response_is():
    scale = 10.0 ** CODES[:, 1]
    mistyped = np.where(np.arange(2000) == 0, 1e9, 1)
    assert factor_with_own_units(CODES, (4, 4), NOISE * mistyped) is None
    assert factor_with_own_units(CODES, (4, 4), scale * NOISE) == 1
    centres, spreads = LevelUnits.fit(1, CODES[:, 1], 4, scale * (5 + NOISE) * mistyped).of(CODES)
    assert centres == pytest.approx(5 * scale, rel=0.05)
    assert spreads == pytest.approx(np.sqrt(2 / np.pi) * scale, rel=0.1)


def test_more_checkpoints_encode_no_more_rows(monkeypatch):
    encode, sizes = Encoder.for_network, []
    monkeypatch.setattr(Encoder, "for_network", lambda *given: sizes.append(1) or encode(*given))
    counts = {}
    for checkpoints in (6, 18):
        sizes.clear()
        control = Control(steps=400, checkpoints=checkpoints, patience=99)
        cgqr("y ~ .", skewed(400), folds=None, control=control)
        counts[checkpoints] = len(sizes)
    assert pd.Series(counts).diff().abs().max() <= 1
