"""Calibrated quantile regression with R-style formulas, summaries and reports."""

from calibqr.errors import CalibqrError, CalibqrWarning

__all__ = ["CalibqrError", "CalibqrWarning"]
