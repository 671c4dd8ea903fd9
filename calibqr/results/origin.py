"""The call and the frames that a fit came from. They live in memory only, and are never saved."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from calibqr.data.frames import as_frame


@dataclass(frozen=True)
class Origin:
    """What `conformalize(by=)` and `update` need beyond the fit itself.

    Attributes
    ----------
    frames : dict
        Shallow copies of the fitted "data", and of each part that came as a frame.
    arguments : dict or None
        The arguments of `cgqr` that differ from their defaults.
    """

    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    arguments: dict[str, Any] | None = None

    def with_holdout(self, data: Any) -> Self:
        """Return the origin of the fit whose holdout is `data`, if that is given."""
        if data is None:
            return self
        return replace(self, frames=self.frames | {"holdout": as_frame(data).copy(deep=False)})
