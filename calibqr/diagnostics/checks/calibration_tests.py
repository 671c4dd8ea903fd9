"""Tests of calibration, whose family-wise false alarm rate is under 10%."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibqr.calibration.censored_pits import Curve, chance_inside, likeliest_share
from calibqr.calibration.precision import Precision
from calibqr.calibration.sampling import Sampling, pit_variables
from calibqr.diagnostics.checks.partitions import Partition, partitions
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Band, Event, Scores
from calibqr.phrases import effective, nominal
from calibqr.plain import Flags, Floats, Integers

# The significance level of each family of tests. The levels sum to 0.092.
ALARM = {
    "coverage": 0.010,
    "other intervals": 0.003,
    "bias": 0.008,
    "curve": 0.008,
    "histogram": 0.003,
    "tails": 0.006,
    "clustering": 0.008,
    "mean": 0.004,
    "interval": 0.005,
    "predictor": 0.025,
    "period": 0.005,
    "width": 0.004,
    "centre": 0.003,
}


class Share(NamedTuple):
    """An event's share in each of some cells, without the ties and with them."""

    least: Floats
    most: Floats
    precision: Precision


@dataclass(frozen=True)
class Checks:
    """The tests of one set of predictions.

    Each tests whether an event has its nominal probability, and counts ties in the model's favour.
    The main interval is a fit's `interval()` if `conformal` holds it, or else the quantiles' own.

    Under censoring an event cannot be counted, so `estimate` finds its share by likelihood.
    `conformal_levels` then has the levels of that interval's ends in each row's distribution.
    """

    rows: Observations
    scores: Scores
    conformal: Band | None = None
    conformal_levels: Floats | None = None

    @cached_property
    def band(self) -> Band:
        """The main interval of each row."""
        scores = self.scores
        if self.conformal is None or scores.exact:
            return Band(scores.centre, scores.lower, scores.upper)
        return self.conformal

    @cached_property
    def covered(self) -> Event:
        """The event that the response is in the main interval."""
        if self.conformal is None:
            return self.intervals[0]
        y, (_, lower, upper) = self.rows.y, self.band
        event = Event(*self.scores.ends, (lower < y) & (y < upper), (lower <= y) & (y <= upper))
        if self.conformal_levels is None:
            return event
        start, end = self.conformal_levels.T
        inside = chance_inside(self.scores.first, self.scores.last, start, end)
        # The model gives each row's interval a chance of its own, so Bayes' rule makes them equal.
        own = (end - start).clip(1e-12, 1 - 1e-12)
        hit, miss = inside * event.chance / own, (1 - inside) * (1 - event.chance) / (1 - own)
        return replace(event, inside=hit / (hit + miss))

    @cached_property
    def intervals(self) -> list[Event]:
        """The quantiles' interval or bound, then an inner one, whose test has more power."""
        scores = self.scores
        outer = scores.between(*scores.ends)
        if scores.one_sided:
            bounds = [scores.within(tau) for tau in scores.levels.tolist() if tau != 0.5]
            inner = min(bounds, key=lambda event: event.chance, default=outer)
            return [outer, inner] if inner.chance < outer.chance else [outer]
        pairs = [(low, high) for low, high in scores.central_pairs() if 0.1 <= low <= 0.35]
        pairs = [pair for pair in pairs if pair[0] > scores.ends[0] + 0.05]
        nearest = sorted(pairs, key=lambda pair: abs(pair[0] - 0.25))[:1]
        return [outer, *(scores.between(*pair) for pair in nearest)]

    @cached_property
    def median(self) -> Event | None:
        """The event that the response is at most the median, if that is among the levels."""
        if self.scores.ends == (0, 0.5):
            return self.covered
        return self.scores.between(0, 0.5) if self.scores.has_median else None

    @cached_property
    def events(self) -> list[Event]:
        """The events that are tested in each cell, starting with coverage by the main interval."""
        events = [self.covered, *self.intervals[1:]]
        return events if self.median is None or self.median is events[0] else [*events, self.median]

    def name(self, event: Event) -> str:
        """Name an event's intervals. A fit's quantiles are "raw", since `interval()` differs."""
        if self.conformal is not None and event is self.covered:
            return f"{nominal(event.chance)} prediction intervals"
        kind = "upper bounds" if event.start == 0 else "lower bounds"
        kind = kind if self.scores.one_sided else "intervals"
        return f"{'raw ' * self.scores.raw}{nominal(event.chance)} {kind}"

    @cached_property
    def sampling(self) -> Sampling:
        """The weights, groups and periods, with correlations estimated from the PIT values."""
        pit = self.scores.pit
        if self.scores.censored is not None:
            pit = np.where(self.scores.censored, (self.scores.first + self.scores.last) / 2, pit)
        inside = (
            self.scores.drawn_between(event.start, event.end)
            if event.inside is None
            else event.inside
            for event in self.events
        )
        return self.rows.sampling.judged_from([*pit_variables(pit), *inside], ignores_drift=True)

    @cached_property
    def precision(self) -> Precision:
        """The precision of a share of all the rows."""
        return self.sampling.precision()

    @property
    def size(self) -> float:
        """The effective sample size."""
        size = float(self.precision.size[0])
        return size if self.censored_curve is None else self.censored_curve.effective_size(size)

    @property
    def size_in_words(self) -> str:
        """The words that name the effective sample size, if it is not the number of rows."""
        return effective(len(self.rows), self.size)

    @cached_property
    def censored_curve(self) -> Curve | None:
        """The calibration curve of a censored response, at the levels that its rows reach."""
        if self.scores.censored is None:
            return None
        return self.scores.censored_pits(self.rows.weights).curve(self.scores.levels)

    @cached_property
    def partitions(self) -> list[Partition]:
        """The partitions of the rows into cells, one for each variable."""
        _, lower, upper = self.band
        is_finite = np.isfinite(upper - lower).all()
        if is_finite:
            return partitions(self.rows, replace(self.scores, lower=lower, upper=upper))
        return [
            replace(cut, term=f"raw {cut.term}") if cut.source == "width" else cut
            for cut in partitions(self.rows, self.scores)
        ]

    @cached_property
    def _sources(self) -> Counter[str]:
        return Counter(partition.source for partition in self.partitions)

    def cell_tail(self, partition: Partition) -> float:
        """Return the Bonferroni significance level of a one-sided test of one event in one cell."""
        tests = self._sources[partition.source] * len(partition) * len(self.events)
        return ALARM[partition.source] / (2 * tests)

    def direction(self, event: Event, alarm: float, among: Flags | None = None) -> int:
        """Return −1 if the event is significantly rare, +1 if significantly common, else 0."""
        cells = np.zeros(len(self.rows), dtype=int) if among is None else (~among).astype(int)
        if cells.all():
            return 0
        least, most, precision = self.estimate(event, cells)
        if precision.at_most(most, event.chance)[0] < alarm / 2:
            return -1
        return int(precision.at_least(least, event.chance)[0] < alarm / 2)

    def estimate(self, event: Event, cells: Integers, precision: Precision | None = None) -> Share:
        """Return the event's share in each cell. `precision` is that of the cells, if known."""
        means, precision = self.sampling.cell_means, precision or self.sampling.precision(cells)
        if event.inside is None:
            return Share(means(event.surely, cells), means(event.possibly, cells), precision)
        weights = np.ones(len(cells)) if self.rows.weights is None else self.rows.weights
        share, information = likeliest_share(event.inside, event.chance, weights, cells)
        return Share(share, share, precision.times(information))

    def overall(self, events: Iterable[Event]) -> Share:
        """Return the share of each of some events among all the rows."""
        cells = np.zeros(len(self.rows), dtype=int)
        each = [self.estimate(event, cells, self.precision) for event in events]
        columns = [(least, most, p.size, p.shape) for least, most, p in each]
        least, most, size, shape = np.hstack(columns)
        return Share(least, most, Precision(size, shape))

    def share(self, event: Event, among: Flags | None = None) -> tuple[float, float]:
        """Return the event's share among some rows or all, without the ties and with them."""
        least, most, _ = (
            self.overall([event]) if among is None else self.estimate(event, (~among).astype(int))
        )
        return float(least[0]), float(most[0])

    def reaches(self, event: Event) -> bool:
        """Tell whether the rows show both ends of an event. If not, a test can fail but not pass.

        Its estimated share then rests on the end that is seen, and on the model for the other.
        """
        curve = self.censored_curve
        return curve is None or curve.reaches(event.start, event.end)

    def coverage(self, event: Event) -> float:
        """Return the share of all the rows that an interval covers; NaN if an end is hidden."""
        return self.share(event)[1] if self.reaches(event) else np.nan

    def size_for(self, event: Event) -> float:
        """Return the effective sample size for one event."""
        return float(self.overall([event]).precision.size[0])
