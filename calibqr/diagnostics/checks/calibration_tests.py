"""Tests of calibration, whose family-wise false alarm rate is under 10%."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibqr.diagnostics.checks.partitions import Partition, partitions
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.sampling import Precision, Sampling
from calibqr.diagnostics.scores import Band, Event, Scores
from calibqr.phrases import nominal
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


@dataclass(frozen=True)
class Checks:
    """The tests of one set of predictions.

    Each tests whether an event has its nominal probability, and counts ties in the model's favour.
    The main interval is a fit's `interval()` if `conformal` holds it, or else the quantiles' own.
    """

    rows: Observations
    scores: Scores
    conformal: Band | None = None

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
        return Event(*self.scores.ends, (lower < y) & (y < upper), (lower <= y) & (y <= upper))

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
            return f"{nominal(event.chance)} intervals from interval()"
        kind = "upper bounds" if event.start == 0 else "lower bounds"
        kind = kind if self.scores.one_sided else "intervals"
        return f"{'raw ' * self.scores.raw}{nominal(event.chance)} {kind}"

    @cached_property
    def sampling(self) -> Sampling:
        """The weights and groups, with the intraclass correlation estimated from the PIT values."""
        pit = self.scores.pit
        inside = (self.scores.drawn_between(event.start, event.end) for event in self.events)
        return self.rows.sampling.judged_from([pit, np.abs(pit - 0.5), *inside])

    @cached_property
    def precision(self) -> Precision:
        """The precision of a share of all the rows."""
        return self.sampling.precision()

    @property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.precision.size[0])

    @cached_property
    def partitions(self) -> list[Partition]:
        """The partitions of the rows into cells, one for each variable."""
        _, lower, upper = self.band
        is_finite = np.isfinite(upper - lower).all()
        scores = replace(self.scores, lower=lower, upper=upper) if is_finite else self.scores
        return partitions(self.rows, scores)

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
        precision = self.sampling.precision(cells)
        least, most = self.shares(event, cells)
        if precision.at_most(most, event.chance)[0] < alarm / 2:
            return -1
        return int(precision.at_least(least, event.chance)[0] < alarm / 2)

    def shares(self, event: Event, cells: Integers) -> tuple[Floats, Floats]:
        """Return the event's share in each cell, without the ties and with them."""
        means = self.sampling.cell_means
        return means(event.surely, cells), means(event.possibly, cells)
