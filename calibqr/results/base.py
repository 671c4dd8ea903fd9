"""What the parts of `Fit` share."""

from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState


class OtherMethodError(CalibqrError, AttributeError):
    """An attribute that only another method has, so that `hasattr` answers too."""

    @classmethod
    def of(cls, name: str, method: str) -> "OtherMethodError":
        """Return the error for something that needs `method`."""
        return cls(f'This fit has no {name}. Fit with method="{method}".')


class HoldsState:
    """A part of `Fit`, which delegates to the fit's state."""

    _state: FitState
