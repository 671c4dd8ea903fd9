"""Learning an encoder from training rows, and making those rows ready for a network."""

from dataclasses import replace

import numpy as np

from calibqr.data.chunks import chunks
from calibqr.design.features import Features
from calibqr.models.encoder import start
from calibqr.models.encoder.additive import Spline, splines_of
from calibqr.models.encoder.encoder import Encoder, Inputs, TrainingArrays
from calibqr.models.encoder.factors import FOLDS, Indicators, factors_to_indicate, target_encode
from calibqr.models.encoder.numeric import NumericScaler, robust_scale
from calibqr.models.encoder.units import LevelUnits, factor_with_own_units
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 10_000_000
_OUTLYING_PENALTY, _REWEIGHTING = 1.0, 0.5
# Slopes could pass through so few rows exactly, which would leave a noise of zero.
_MOST_ROWS_WITHOUT_SLOPES = 5
_INFLATION = 0.75  # On 100 rows, a 95% interval is then 15% wider.


class Preparation:
    """An encoder that is being fitted. Where the rows are many, a sample of them is used."""

    def __init__(self, rows: Sample, rng: np.random.Generator) -> None:
        rows = rows.with_targets(*rows.target_range())
        n, counts = len(rows), rows.design.level_counts
        indicated = factors_to_indicate(counts, n)
        width = (
            rows.design.numeric_width
            + (0 if rows.extra is None else rows.extra[:1].size)
            + len(counts)
            + sum(counts[f] for f in indicated)
        )
        size = min(n, _SAMPLE_ROWS, _SAMPLE_CELLS // (width + 1))
        self.rows, self.sampled = rows, np.sort(rng.choice(n, size, replace=False))
        self.sample = rows.take(self.sampled).features()
        self.weights = np.ones(n) if rows.weights is None else rows.weights
        self.weights = self.weights / self.weights.mean()
        self.encoder = Encoder(
            NumericScaler.fit(self.sample.numeric),
            Indicators.fit(self.sample.codes, indicated, counts),
            {},
        )
        self.many_levelled = sorted(set(range(len(counts))) - set(indicated))
        self.tables: dict[int, Floats] = {}

    def choose_units(self, rng: np.random.Generator) -> None:
        """Measure the targets in each level's own unit, if some factor's levels need that."""
        rows, counts = self.rows, self.rows.design.level_counts
        # Censored rows hide a level's spread, and a unit that is far too small ruins the fit.
        if not counts or rows.ends is not None:
            return
        y = rows.drawn_targets(rng.spawn(1)[0])
        if (factor := factor_with_own_units(self.sample.codes, counts, y[self.sampled])) is None:
            return
        codes = np.concatenate([part.features().codes for part in rows.parts()])
        units = LevelUnits.fit(factor, codes[:, factor], counts[factor], y)
        centres, spreads = units.of(codes)
        self.rows = rows.with_targets(*((end - centres) / spreads for end in rows.target_range()))
        self.encoder = replace(self.encoder, units=units)

    def encode(self, which: Integers, features: Features) -> Inputs:
        """Encode training rows, each with the target encodings that left it out."""
        own = [table[which % FOLDS, features.codes[:, f]] for f, table in self.tables.items()]
        return self.encoder.encode(features, own)

    def encoded_sample(self) -> Inputs:
        """Encode the sample."""
        return self.encode(self.sampled, self.sample)

    def splines(self, encoded: Inputs) -> list[Spline]:
        """Return the spline basis of each continuous input."""
        return splines_of(encoded.straight[: self.encoder.continuous], self.encoder.width)

    def fit_centre(
        self, splines: list[Spline], precision: Floats, rng: np.random.Generator
    ) -> Floats:
        """Fit the centre, and return each sampled row's leave-one-out correction.

        Censored targets are then drawn from that fit, for the steps that need one value per row.
        """
        encoded, weights = self.encoded_sample(), self.weights[self.sampled]
        if self.rows.ends is None:
            y = self.rows.middle_targets()[self.sampled]
            if len(y) <= _MOST_ROWS_WITHOUT_SLOPES:
                y = np.full(len(y), np.median(y))
            self.encoder, pull = start.fit_centre(
                self.encoder, encoded, splines, y, weights, precision
            )
            return pull
        span = self.rows.take(self.sampled).linked_span()
        self.encoder, scale, pull = start.fit_censored_centre(
            self.encoder, encoded, splines, span, weights * precision**2
        )
        line = self.all_rows()[2]
        line[self.sampled] -= pull
        low, high = ((end - line) / scale for end in self.rows.linked_span())
        noise = start.truncated_logistic(low, high, rng.random(len(line)))
        self.rows = self.rows.completed(line + scale * noise)
        return pull

    def target_encode(self, is_event: bool) -> None:
        """Encode each factor of many levels by the centre's residuals at each level."""
        lines, codes = [], []
        for features in map(Sample.features, self.rows.parts(self.encoder.width)):
            lines.append(self.encoder.line(self.encoder.encode(features)))
            codes.append(features.codes[:, self.many_levelled])
        line = np.concatenate(lines)
        residual = self.rows.middle_targets() - ((1 + np.tanh(line / 2)) / 2 if is_event else line)
        residual = np.clip(
            residual / ((residual.std() if is_event else robust_scale(residual)) or 1), -5, 5
        )
        for factor, column in zip(self.many_levelled, np.concatenate(codes).T, strict=True):
            # A level with code −1 has no encoding of its own, so it joins the first level.
            column, levels = column.clip(0), self.rows.design.level_counts[factor]
            table = self.tables[factor] = target_encode(column, levels, residual, self.weights)
            residual = residual - table[np.arange(len(column)) % FOLDS, column, 0]
        encodings = {factor: table[-1].copy() for factor, table in self.tables.items()}
        self.encoder = replace(self.encoder, target_encodings=encodings, centre=None)

    def all_rows(self) -> tuple[Floats, Integers, Floats, Floats]:
        """Return every row's dense inputs, codes, centre and spread."""
        n, encoder = len(self.rows), self.encoder
        dense, (line, spread) = np.empty((n, encoder.dense_width), np.float32), np.empty((2, n))
        codes = np.empty((n, len(self.rows.design.level_counts)), np.int32)
        for part in chunks(n, self.rows.design.width + encoder.width):
            which, features = np.arange(part.start, part.stop), self.rows.take(part).features()
            encoded = self.encode(which, features)
            dense[part], codes[part] = encoded.dense.T, features.codes
            line[part] = encoder.line(encoded)
            spread[part] = encoder.spread(encoded, line[part])
        return dense, codes, line, spread


def prepare(rows: Sample, rng: np.random.Generator, is_additive: bool = False) -> TrainingArrays:
    """Fit the model that a network starts from, and give each row's target in its units.

    It is a straight line or, with `is_additive`, smooth curves for the centre and the spread.
    """
    work = Preparation(rows, rng)
    work.choose_units(rng)
    weights = work.weights[work.sampled]
    excess = work.encoder.scaler.excess(work.sample.numeric)
    # Rows with outlying inputs count for less, or a few of them would set a slope.
    precision = 1 / np.sqrt(1 + _OUTLYING_PENALTY * np.square(excess).sum(axis=0))
    encoded = work.encoded_sample()
    splines = work.splines(encoded) if is_additive else []
    pull = work.fit_centre(splines, precision, rng)
    y = work.rows.middle_targets()[work.sampled]
    work.encoder = start.with_trends(work.encoder, excess, y - work.encoder.line(encoded))
    if work.many_levelled:
        work.target_encode(is_event=False)
        pull = work.fit_centre(splines, precision, rng)
    rows = work.rows
    drawn = rows.take(work.sampled).drawn_targets(rng)
    if is_additive:
        encoded = work.encoded_sample()
        residuals = drawn - work.encoder.line(encoded) + pull
        work.encoder = start.fit_spread(work.encoder, encoded, splines, residuals, weights)
    if is_additive and rows.ends is None:
        # Half the way to weighted least squares, since the spread is itself an estimate.
        precision = precision / work.encoder.spread(encoded) ** _REWEIGHTING
        work.encoder, pull = start.fit_centre(work.encoder, encoded, splines, y, weights, precision)
    dense, codes, line, spread = work.all_rows()
    # With many columns the centre fits its own rows too well, and quantiles would be too narrow.
    line[work.sampled] -= pull
    scale = robust_scale((drawn - line[work.sampled]) / spread[work.sampled])
    scale = max(scale, 1e-9 * robust_scale(y)) or np.finfo(float).tiny

    def in_units(end: Floats) -> Floats:
        return np.asarray(np.clip((end - line) / spread / scale, -1e9, 1e9), np.float32)

    (low, high), ends = map(in_units, rows.target_range()), None
    if rows.ends is not None:
        ends = np.column_stack([in_units(end) * rows.is_censored for end in rows.linked_span()])
    used = None if rows.weights is None else work.weights.astype(np.float32)
    inflation = is_additive * _INFLATION / rows.events**0.5
    encoder = replace(work.encoder, scale=float(scale), inflation=inflation)
    return TrainingArrays(encoder, dense, codes, low, high, used, ends=ends)


def prepare_event(rows: Sample, rng: np.random.Generator, curved: bool) -> TrainingArrays:
    """Fit the log odds of an event whose targets are 0 and 1, and give them with the rows."""
    work = Preparation(rows, rng)
    labels, weights = rows.middle_targets()[work.sampled], work.weights[work.sampled]
    encoded = work.encoded_sample()
    splines = work.splines(encoded) if curved else []
    work.encoder = start.fit_log_odds(work.encoder, encoded, splines, labels, weights)
    if work.many_levelled:
        work.target_encode(is_event=True)
        encoded = work.encoded_sample()
        work.encoder = start.fit_log_odds(work.encoder, encoded, splines, labels, weights)
    dense, codes, line, _ = work.all_rows()
    targets = rows.middle_targets().astype(np.float32)
    used = None if rows.weights is None else work.weights.astype(np.float32)
    return TrainingArrays(
        work.encoder, dense, codes, targets, targets, used, line.astype(np.float32)
    )
