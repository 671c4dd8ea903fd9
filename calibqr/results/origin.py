"""The call and the frames that a fit came from. They live in memory only, and are never saved."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd


@dataclass(frozen=True)
class Origin:
    """What `conformalize(by=)` and `update` need beyond the fit itself.

    Attributes
    ----------
    frames : dict
        The fitted "data", and each part that came as a frame, of whichever library.
    arguments : dict or None
        The arguments of `cgqr` that differ from their defaults.
    """

    frames: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] | None = None

    def with_sources(self, sources: dict[str, Any]) -> Self:
        """Return the origin with these frames too, as they are now. None stands for no frame."""
        kept = {
            name: source.copy(deep=False) if isinstance(source, pd.DataFrame) else source
            for name, source in sources.items()
            if source is not None
        }
        return replace(self, frames=self.frames | kept)
