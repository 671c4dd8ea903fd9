"""Networks that would not fit in memory are refused with the package's error."""

import pytest

from calibqr import CalibqrError, Control, cgqr
from calibqr.models.ensemble import parameters
from tests.simulate import skewed

DATA = skewed(200)


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ({}, {"width": 1, "depth": 10**7}),
        ({}, {"width": 1, "members": 10**6}),
        ({"folds": 10}, {"width": 2000}),
        ({}, {"steps": 5 * 10**8, "batch_size": 1}),
        ({"method": "clear", "bootstraps": 10**9}, {}),
        ({"objective": "calipso"}, {"width": 15_000}),
        *(
            ({"objective": name}, {"width": 10**6, "depth": 2})
            for name in ("cali", "interval", "maqr", "qrt")
        ),
        ({}, {"width": 10**6, "depth": 2, "architecture": "paper"}),
    ],
)
def test_they_are_refused_before_any_is_built(arguments, sizes):
    with pytest.raises(CalibqrError, match=r"too large|too long"):
        cgqr("y ~ x", DATA, eps=0.3, control=Control(**sizes), **arguments)


def test_a_machine_with_less_memory_is_told_what_to_change(monkeypatch):
    def starting_values(*_):
        raise MemoryError

    monkeypatch.setattr(parameters, "starting_values", starting_values)
    with pytest.raises(CalibqrError, match="free memory"):
        cgqr("y ~ x", DATA, eps=0.3)
