"""Calibrated quantile regression with R-style formulas, summaries and reports."""

import importlib
from types import ModuleType

from calibqr.api import cgqr, clear
from calibqr.calibration.bounds import ece_bound, validation_size
from calibqr.cross_validation import cross_validate
from calibqr.errors import CalibqrError, CalibqrWarning
from calibqr.models.control import Control
from calibqr.results.comparison import Comparison, compare
from calibqr.results.diagnosis import Diagnosis, Shift, diagnose
from calibqr.results.fit import Fit, load
from calibqr.results.summary import Summary
from calibqr.version import VERSION

__version__ = VERSION

__all__ = [
    "CalibqrError",
    "CalibqrWarning",
    "Comparison",
    "Control",
    "Diagnosis",
    "Fit",
    "Shift",
    "Summary",
    "cgqr",
    "clear",
    "compare",
    "cross_validate",
    "diagnose",
    "ece_bound",
    "load",
    "validation_size",
]


def __getattr__(name: str) -> ModuleType:
    """Load `calibqr.sklearn` on first use, since scikit-learn is slow to import."""
    if name != "sklearn":
        raise AttributeError(f"module 'calibqr' has no attribute {name!r}")
    return importlib.import_module("calibqr.sklearn")
