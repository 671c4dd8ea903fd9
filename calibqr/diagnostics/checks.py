"""Tests of calibration, which together accuse a correct model in under a tenth of samples."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.partitions import Partition, partitions
from calibqr.diagnostics.sampling import Precision, Sampling
from calibqr.diagnostics.scores import Event, Scores
from calibqr.plain import Flags, Floats, Integers

# The chance of a false alarm that each family of tests may spend; they sum to 0.072.
ALARM = {
    "coverage": 0.012,
    "bias": 0.008,
    "curve": 0.010,
    "interval": 0.005,
    "predictor": 0.025,
    "period": 0.005,
    "width": 0.004,
    "centre": 0.003,
}
_MOST_FAULTS = 5


@dataclass(frozen=True)
class Fault:
    """Cells of one partition in which an event is significantly rare or common."""

    partition: Partition
    event: Event
    rare: Flags
    common: Flags
    strength: float

    def rows(self, direction: int) -> Flags:
        """Mark the rows in which the event is too rare (−1) or too common (+1)."""
        return np.asarray((self.rare if direction < 0 else self.common)[self.partition.cells])


@dataclass(frozen=True)
class Checks:
    """The tests of one set of predictions.

    Each asks whether an event has its nominal share, and gives ties the benefit of the doubt.
    """

    rows: Observations
    scores: Scores

    @cached_property
    def intervals(self) -> list[Event]:
        """The interval in question, then one near 50%, which tells more from few rows."""
        inner = [(low, high) for low, high in self.scores.central_pairs() if 0.1 <= low <= 0.35]
        inner = [pair for pair in inner if pair[0] > self.scores.ends[0] + 0.05]
        nearest = sorted(inner, key=lambda pair: abs(pair[0] - 0.25))[:1]
        return [self.scores.between(*pair) for pair in [self.scores.ends, *nearest]]

    @cached_property
    def median(self) -> Event | None:
        """That the response is at most the median, if that is among the levels."""
        return self.scores.between(0, 0.5) if 0.5 in self.scores.levels else None

    @property
    def events(self) -> list[Event]:
        """The events that are checked cell by cell."""
        return self.intervals if self.median is None else [*self.intervals, self.median]

    @cached_property
    def sampling(self) -> Sampling:
        """The weights and groups, with the correlation that the ranks show."""
        ranks = self.scores.ranks
        inside = (self.scores.drawn_between(event.start, event.end) for event in self.events)
        return self.rows.sampling.judged_from([ranks, np.abs(ranks - 0.5), *inside])

    @cached_property
    def precision(self) -> Precision:
        """The precision of a share of all the rows."""
        return self.sampling.precision()

    @property
    def size(self) -> float:
        """The number of independent rows that these are worth."""
        return float(self.precision.size[0])

    @cached_property
    def partitions(self) -> list[Partition]:
        """The ways of cutting the rows."""
        return partitions(self.rows, self.scores)

    @cached_property
    def _sources(self) -> Counter[str]:
        return Counter(partition.source for partition in self.partitions)

    def cell_tail(self, partition: Partition) -> float:
        """Return the chance of a false alarm allowed to one side of one event in one cell."""
        tests = self._sources[partition.source] * len(partition) * len(self.events)
        return ALARM[partition.source] / (2 * tests)

    def direction(self, event: Event, alarm: float, among: Flags | None = None) -> int:
        """Return −1 if the event is significantly rare, +1 if significantly common, else 0."""
        cells = np.zeros(len(self.rows), dtype=int) if among is None else (~among).astype(int)
        if cells.all():
            return 0
        precision = self.sampling.precision(cells)
        least, most = self._shares(event, cells)
        if precision.at_most(most, event.chance)[0] < alarm / 2:
            return -1
        return int(precision.at_least(least, event.chance)[0] < alarm / 2)

    def _shares(self, event: Event, cells: Integers) -> tuple[Floats, Floats]:
        means = self.sampling.cell_means
        return means(event.surely, cells), means(event.possibly, cells)

    @cached_property
    def faults(self) -> list[Fault]:
        """The local faults, strongest first, each beyond what those before it account for.

        A cell must differ both from the nominal share and from the share that the overall
        figure and the earlier faults predict for its rows. So one cause gets one name, however
        many predictors are correlated with it.
        """
        mean, count = self.sampling.mean, len(self.rows)
        readings = [[event.surely, event.possibly] for event in self.events]
        predicted = [[np.full(count, mean(hits)) for hits in pair] for pair in readings]
        named: list[Fault] = []
        suspects = self.partitions
        while len(named) < _MOST_FAULTS:
            found = [fault for cut in suspects if (fault := self._fault(cut, predicted))]
            if not found:
                break
            # A column is a more useful name than the predictions that follow from it.
            worst = max(found, key=lambda f: (f.partition.source in _COLUMNS, f.strength))
            named.append(worst)
            suspects = [fault.partition for fault in found if fault is not worst]
            cells = worst.partition.cells
            for pair, expectations in zip(readings, predicted, strict=True):
                for hits, expected in zip(pair, expectations, strict=True):
                    expected += self.sampling.cell_means(hits - expected, cells)[cells]
        return named

    def _fault(self, partition: Partition, predicted: list[list[Floats]]) -> Fault | None:
        cells = partition.cells.astype(int)
        precision, tail = self.sampling.precision(cells), self.cell_tail(partition)
        found = []
        for event, expectations in zip(self.events, predicted, strict=True):
            least, most = self._shares(event, cells)
            if (
                min(
                    precision.at_most(most, event.chance).min(),
                    precision.at_least(least, event.chance).min(),
                )
                >= tail
            ):
                continue
            ceiling, floor = (self.sampling.cell_means(each, cells) for each in expectations)
            ceiling, floor = np.maximum(ceiling, event.chance), np.minimum(floor, event.chance)
            rare = precision.at_most(most, floor) < tail
            common = precision.at_least(least, ceiling) < tail
            gaps = rare * _gap(most, floor) + common * _gap(least, ceiling)
            if (rare | common).any():
                found.append(Fault(partition, event, rare, common, precision.size @ gaps**2))
        if not found:
            return None
        strongest = max(found, key=lambda fault: fault.strength)
        # Speak of the interval in question if it shows the fault too.
        told = found[0] if strongest.event is not self.median and found[0].rare.any() else strongest
        return Fault(partition, told.event, told.rare, told.common, strongest.strength)

    def is_local(self, event: Event, alarm: float, direction: int) -> bool:
        """Tell whether an overall miss vanishes once the cells with faults are set aside."""
        aside = np.zeros(len(self.rows), dtype=bool)
        for fault in self.faults:
            cells = fault.partition.cells
            share = self._shares(event, cells)[direction < 0]
            astray = direction * (share - event.chance) > 0
            aside |= (astray & (fault.rare | fault.common))[cells]
        return bool(aside.any()) and self.direction(event, alarm, ~aside) != direction


_COLUMNS = ("predictor", "period")


def _gap(share: Floats, expected: Floats) -> Floats:
    """Return the distance between shares on the scale that steadies their variance."""
    angles = np.arcsin(np.sqrt(np.clip([share, expected], 0, 1)))
    return np.asarray(np.abs(angles[0] - angles[1]))
