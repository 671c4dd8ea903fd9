"""The search for local miscalibration, which attributes each fault to a single variable."""

from dataclasses import dataclass

import numpy as np

from calibqr.calibration.precision import Precision
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.partitions import Partition
from calibqr.diagnostics.scores import Event
from calibqr.plain import Flags, Floats

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class CellTest:
    """One event's test in every cell of a partition. Findings and charts both read it.

    Attributes
    ----------
    least, most : ndarray
        The event's share without the ties, and with them.
    floor, ceiling : ndarray
        The null values of the one-sided tests for too low and too high a share.
    rare, common : ndarray
        Whether each of those tests rejects.
    """

    partition: Partition
    event: Event
    precision: Precision
    least: Floats
    most: Floats
    floor: Floats
    ceiling: Floats
    rare: Flags
    common: Flags

    @property
    def fails(self) -> bool:
        """Whether any cell is at fault."""
        return bool((self.rare | self.common).any())

    @property
    def strength(self) -> float:
        """A chi-squared statistic, summed over the cells that fail."""
        gaps = self.rare * _gap(self.most, self.floor)
        gaps += self.common * _gap(self.least, self.ceiling)
        return float(self.precision.size @ gaps**2)


# The tests of one partition, in the order of `Checks.events`.
Tests = list[CellTest]


def search(checks: Checks) -> list[Tests]:
    """Test every partition, and return those that fail first, the strongest leading.

    A cell must differ both from the nominal share and from the share that the overall figure and
    the stronger faults predict for its rows. So a predictor is not blamed for being correlated
    with the one at fault.
    """
    sampling = checks.sampling
    predicted = [[np.full(sampling.n, s) for s in checks.share(event)] for event in checks.events]
    latest = {place: _tests(checks, cut, predicted) for place, cut in enumerate(checks.partitions)}
    named: list[Tests] = []
    while suspects := [place for place, tests in latest.items() if fails(tests)]:
        worst = max(suspects, key=lambda place: _rank(latest[place]))
        named.append(latest.pop(worst))
        if len(named) >= _MOST_ROUNDS:
            continue
        cells = checks.partitions[worst].cells
        for test, expectations in zip(named[-1], predicted, strict=True):
            for shares, expected in zip((test.least, test.most), expectations, strict=True):
                expected += (shares - sampling.cell_means(expected, cells))[cells]
        for place in set(suspects) - {worst}:
            latest[place] = _tests(checks, checks.partitions[place], predicted)
    return [*named, *latest.values()]


def fails(tests: Tests) -> bool:
    """Tell whether a partition is at fault."""
    return any(test.fails for test in tests)


def _rank(tests: Tests) -> tuple[bool, float]:
    # A column is a more useful name than the predictions that follow from it.
    return tests[0].partition.is_column, max(test.strength for test in tests)


def leading(checks: Checks, tests: Tests) -> CellTest:
    """Return the test that best describes a partition's fault."""
    strongest = max(tests, key=lambda test: test.strength)
    # Report the main interval if it shows the fault too.
    return tests[0] if strongest.event is not checks.median and tests[0].fails else strongest


def _tests(checks: Checks, cut: Partition, predicted: list[list[Floats]]) -> Tests:
    cells = cut.cells.astype(int)
    of_cells, tail = checks.sampling.precision(cells), checks.cell_tail(cut)
    tests = []
    for event, expectations in zip(checks.events, predicted, strict=True):
        least, most, precision = checks.estimate(event, cells, of_cells)
        ceiling, floor = (checks.sampling.cell_means(each, cells) for each in expectations)
        ceiling, floor = np.maximum(ceiling, event.chance), np.minimum(floor, event.chance)
        rare = precision.at_most(most, floor) < tail
        common = precision.at_least(least, ceiling) < tail
        tests.append(CellTest(cut, event, precision, least, most, floor, ceiling, rare, common))
    return tests


def _gap(share: Floats, expected: Floats) -> Floats:
    """Return the distance between shares on the variance-stabilising arcsine scale."""
    angles = np.arcsin(np.sqrt(np.clip([share, expected], 0, 1)))
    return np.asarray(np.abs(angles[0] - angles[1]))


def accounts_for(
    faults: list[CellTest], checks: Checks, event: Event, alarm: float, direction: int
) -> bool:
    """Tell whether an overall test stops failing once the cells with faults are left out."""
    aside = np.zeros(len(checks.rows), dtype=bool)
    for fault in faults:
        cells = fault.partition.cells.astype(int)
        least, most, _ = checks.estimate(event, cells)
        astray = most < event.chance if direction < 0 else least > event.chance
        aside |= (astray & (fault.rare | fault.common))[cells]
    return bool(aside.any()) and checks.direction(event, alarm, ~aside) != direction
