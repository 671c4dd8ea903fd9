"""The former home of `calibqr.calibration.sampling`."""

from calibqr.calibration.precision import Precision
from calibqr.calibration.sampling import Sampling

__all__ = ["Precision", "Sampling"]
