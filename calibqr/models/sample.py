"""Rows with a response: the training, validation or holdout part, or new rows to score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import event_share
from calibqr.calibration.metrics import effective_size
from calibqr.calibration.outcome import Link, Outcome
from calibqr.data.chunks import chunks
from calibqr.data.dataset import Dataset
from calibqr.data.draws import row_draws
from calibqr.data.rows import Rows
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.plain import Flags, Floats, Integers

SomeRows = TypeVar("SomeRows", bound=Rows)


def within_horizon(rows: SomeRows, outcome: Outcome) -> SomeRows:
    """Censor the responses at a model's horizon, past which it says nothing."""
    if not outcome.is_limited:
        return rows
    ends = np.column_stack(outcome.censored(*rows.span))
    return replace(rows, y=rows.y.clip(*outcome.reach), ends=ends)


@dataclass(frozen=True, kw_only=True)
class Sample(Rows):
    """Rows as a model sees them. Their features are built on demand, since all may not fit.

    Attributes
    ----------
    targets : ndarray of shape (n, 2), optional
        The `target_range`, where it is fixed or is not that of the response.
    extra : ndarray of shape (n,) or (n, k), optional
        More numeric features.
    is_net : bool
        Whether the design's offsets have been taken out of the responses.
    """

    _PER_ROW = (*Rows._PER_ROW, "targets", "extra")

    design: Design
    outcome: Outcome
    targets: Floats | None = None
    extra: Floats | None = None
    is_net: bool = False

    @classmethod
    def of(cls, design: Design, outcome: Outcome, data: Dataset, positions: Integers) -> Self:
        """Return some rows of a dataset."""
        rows = cls._all_of(data, design=design, outcome=outcome).take(positions)
        return within_horizon(rows, outcome)

    @classmethod
    def joined(cls, samples: Sequence[Self]) -> Self:
        """Return the rows of several samples of one frame, in order."""
        joined: dict[str, Any] = {}
        for name in samples[0]._per_row():
            each = [getattr(sample, name) for sample in samples]
            joined[name] = pd.concat(each) if name == "time" else np.concatenate(each)
        return replace(samples[0], **joined)

    @property
    def effective_size(self) -> float:
        """The effective sample size, given the weights and groups."""
        return effective_size(len(self), self.weights, self.groups)

    @property
    def events(self) -> float:
        """The number of rows, less those that are censored on the side where most are."""
        return len(self) if self.ends is None else len(self) * event_share(*self.span)

    def total(self, values: Floats) -> float:
        """Return the weighted sum of a value per row."""
        return float(values.sum() if self.weights is None else values @ self.weights)

    def without_masses(self) -> Self:
        """Return the rows whose response is no point mass."""
        return self.take(~np.isin(self.y, self.outcome.masses)) if self.outcome.masses else self

    def unwarped(self) -> Self:
        """Return the rows on the scale of the formula's left side."""
        return replace(self, outcome=replace(self.outcome, link=self.outcome.link.unwarped))

    def net_of_offsets(self, scale: Floats | None = None) -> Self:
        """Return the rows less any offsets. An exposure divides them, or `scale` in its place."""
        offsets, link = self.design.offsets, self.outcome.link
        if self.is_net or not offsets.columns:
            return self
        total = np.concatenate([offsets.of(part.features().numeric) for part in self.parts()])
        if offsets.typical is not None:
            total, scale = 0 * total, np.exp(total) if scale is None else scale
        # A logarithm stays, since it limits how heavy a tail may be.
        kept = Link(link.name) if link.name.startswith("log") else Link()

        def net(linked: Floats) -> Floats:
            return np.asarray((linked.T - total) / (1 if scale is None else scale)).T

        def restored(y: Floats) -> Floats:
            return np.where(np.isinf(linked := link.forward(y)), linked, kept.inverse(net(linked)))

        rows = replace(self, y=restored(self.y), outcome=Outcome(kept), is_net=True)
        if self.ends is None:
            return rows.with_targets(*map(net, self.target_range()))
        seen = (ends := restored(self.ends))[np.isfinite(ends)]
        low, high = np.where(
            np.isinf(ends).any(axis=0),
            [seen.min(initial=np.inf), seen.max(initial=-np.inf)],
            [-np.inf, np.inf],
        )
        return replace(rows, ends=ends, outcome=Outcome(kept, horizon=(float(low), float(high))))

    def parts(self, more_columns: int = 0) -> Iterator[Self]:
        """Yield the rows in chunks that stay small, even with some more columns."""
        return map(self.take, chunks(len(self), self.design.width + more_columns))

    def features(self) -> Features:
        """Return the features of all the rows at once."""
        features = self.design.encode(self.frame.take(self.positions))
        return features if self.extra is None else features.with_number(self.extra)

    def with_targets(self, low: Floats, high: Floats) -> Self:
        """Return the rows with these ends as their `target_range`."""
        return replace(self, targets=np.column_stack([low, high]))

    def target_range(self) -> tuple[Floats, Floats]:
        """Return finite ends, on the link's scale, between which to draw each training target.

        They are equal for an untied response. A whole number spans up to ±½, and a row on a floor
        or cap spreads beyond it. A censored row has its recorded value, until it is `completed`.
        """
        if self.targets is not None:
            return self.targets[:, 0], self.targets[:, 1]
        if not len(linked := self.outcome.link.forward(self.y)):
            return linked, linked
        low, high = replace(self.outcome, floor=-np.inf, cap=np.inf).preimage(self.y)
        low = np.where(np.isfinite(low), low, linked)
        on_floor, on_cap = map(np.isinf, self.outcome.preimage(self.y))
        # Clipped, so that a few outliers do not set the reach.
        spread = np.clip(linked, *np.quantile(linked, [0.01, 0.99])).std() or linked.std()
        low, high = _beyond(low, high, on_floor, spread), -_beyond(-high, -low, on_cap, spread)
        if self.outcome.discrete and self.ends is None:
            draws = row_draws(self.positions.astype(np.uint64), 2)
            return _tilted(low, high, ~(on_floor | on_cap), draws)
        return low, high

    def linked_span(self) -> tuple[Floats, Floats]:
        """Return `target_range`, but for censored rows all that their responses can be."""
        ends = self.outcome.preimage(*self.span)
        low, high = np.where(self.is_censored, ends, self.target_range())
        return low, high

    def completed(self, drawn: Floats) -> Self:
        """Return the rows with these targets, on the link's scale, for the censored ones."""
        return self.with_targets(*np.where(self.is_censored, drawn, self.target_range()))

    def middle_targets(self) -> Floats:
        """Return the middle of each row's range."""
        low, high = self.target_range()
        return (low + high) / 2

    def drawn_targets(self, rng: np.random.Generator) -> Floats:
        """Draw each row's target from its range."""
        low, high = self.target_range()
        return low + rng.random(len(low)) * (high - low)


def _beyond(low: Floats, high: Floats, in_mass: Flags, spread: float) -> Floats:
    """Extend the ranges of rows on a floor downward, to match the density just above the floor.

    A jump in density would put a kink in the quantile function. Knots round it off, and the mass's
    predicted share then falls short.
    """
    if in_mass.all() or not in_mass.any():
        return np.where(in_mass, low - spread / 2, low)
    above, edge = np.sort(high[~in_mass]), high[in_mass].max()
    near = np.searchsorted(above, above[min(in_mass.sum(), len(above)) // 5], side="right")
    reach = np.clip((above[near - 1] - edge) * in_mass.sum() / near, spread / 2, 3 * spread)
    return np.where(in_mass, np.minimum(low, edge - reach), low)


def _tilted(low: Floats, high: Floats, is_inner: Flags, draws: Floats) -> tuple[Floats, Floats]:
    """Shorten whole numbers' ranges at random, so that together they have a smooth density.

    Even draws would give it steps. Where counts fall fast, the steps look like a heavy tail, and
    quantiles that are interpolated across them are too high. So within each range the density is
    exponential, at the slope that the counts around it show. Such a density is a mixture of even
    ones that all start at its dense end.
    """
    _, firsts, cell, counts = np.unique(
        low, return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) < 2:
        return low, high
    widths = (high - low)[firsts]
    slopes = (np.gradient(np.log(counts / widths), low[firsts] + widths / 2) * widths)[cell]
    # About two standard errors are taken off, so that chance alone tilts nothing.
    rate = (np.abs(slopes * is_inner) - 2 / np.sqrt(counts[cell])).clip(1e-9)
    point = -np.log1p(draws[:, 0] * np.expm1(-rate)) / rate
    cut = (high - low) * (1 - point + np.log(draws[:, 1]) / rate).clip(0)
    return low + cut * (slopes > 0), high - cut * (slopes < 0)
