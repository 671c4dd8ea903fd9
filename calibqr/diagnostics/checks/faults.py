"""The search for local faults, which gives one cause one name."""

from dataclasses import dataclass, replace

import numpy as np

from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.partitions import Partition
from calibqr.diagnostics.scores import Event
from calibqr.plain import Flags, Floats

_MOST_FAULTS = 5


@dataclass(frozen=True)
class Fault:
    """Cells of one partition in which an event is significantly rare or common."""

    partition: Partition
    event: Event
    rare: Flags
    common: Flags
    strength: float

    def cells(self, direction: int) -> Flags:
        """Mark the cells in which the event is too rare (−1) or too common (+1)."""
        return self.rare if direction < 0 else self.common


def find_faults(checks: Checks) -> list[Fault]:
    """Return the local faults, strongest first, each beyond what those before it account for.

    A cell must differ both from the nominal share and from the share that the overall figure and
    the earlier faults predict for its rows. So a predictor is not blamed for being correlated
    with the one at fault.
    """
    sampling = checks.sampling
    readings = [(event.surely, event.possibly) for event in checks.events]
    predicted = [[np.full(sampling.n, sampling.mean(hits)) for hits in pair] for pair in readings]
    named: list[Fault] = []
    suspects = checks.partitions
    while len(named) < _MOST_FAULTS:
        found = [fault for cut in suspects if (fault := _fault_along(checks, cut, predicted))]
        if not found:
            break
        # A column is a more useful name than the predictions that follow from it.
        worst = max(found, key=lambda fault: (fault.partition.is_column, fault.strength))
        named.append(worst)
        suspects = [fault.partition for fault in found if fault is not worst]
        cells = worst.partition.cells
        for pair, expectations in zip(readings, predicted, strict=True):
            for hits, expected in zip(pair, expectations, strict=True):
                expected += sampling.cell_means(hits - expected, cells)[cells]
    return named


def _fault_along(checks: Checks, cut: Partition, predicted: list[list[Floats]]) -> Fault | None:
    cells = cut.cells.astype(int)
    precision, tail = checks.sampling.precision(cells), checks.cell_tail(cut)
    found = []
    for event, expectations in zip(checks.events, predicted, strict=True):
        least, most = checks.shares(event, cells)
        ceiling, floor = (checks.sampling.cell_means(each, cells) for each in expectations)
        ceiling, floor = np.maximum(ceiling, event.chance), np.minimum(floor, event.chance)
        rare = precision.at_most(most, floor) < tail
        common = precision.at_least(least, ceiling) < tail
        if (rare | common).any():
            gaps = rare * _gap(most, floor) + common * _gap(least, ceiling)
            found.append(Fault(cut, event, rare, common, float(precision.size @ gaps**2)))
    if not found:
        return None
    strongest = max(found, key=lambda fault: fault.strength)
    # Speak of the interval in question if it shows the fault too.
    if strongest.event is not checks.median and found[0].rare.any():
        return replace(found[0], strength=strongest.strength)
    return strongest


def _gap(share: Floats, expected: Floats) -> Floats:
    """Return the distance between shares on the scale that steadies their variance."""
    angles = np.arcsin(np.sqrt(np.clip([share, expected], 0, 1)))
    return np.asarray(np.abs(angles[0] - angles[1]))


def accounts_for(
    faults: list[Fault], checks: Checks, event: Event, alarm: float, direction: int
) -> bool:
    """Tell whether an overall miss vanishes once the cells with faults are set aside."""
    aside = np.zeros(len(checks.rows), dtype=bool)
    for fault in faults:
        cells = fault.partition.cells
        least, most = checks.shares(event, cells)
        astray = most < event.chance if direction < 0 else least > event.chance
        aside |= (astray & (fault.rare | fault.common))[cells]
    return bool(aside.any()) and checks.direction(event, alarm, ~aside) != direction
