"""How a fit was asked for, and what became of its rows."""

import math
from dataclasses import dataclass
from typing import Any

from calibqr.plain import stored


@stored("setup")
@dataclass(frozen=True)
class Setup:
    """The facts of a call that are kept even without the rows.

    Attributes
    ----------
    arguments : dict
        The arguments that differ from their defaults, as `Arguments.kept` gives them.
    roles : dict
        For each of weights, groups and time in use, its column; None if it came as values.
    counts : dict
        Rows by part, and those left out as `missing`, `weightless`, `unsampled` or `totals`.
        Where there are any, also the `copies` and the `censored` among the rows, and the `folds`.
    reused : dict
        For a part given as a frame, how many of its rows were used in fitting.
    leakage_notes : dict
        For such a part, sentences on whatever else may make its scores optimistic.
    with_copies : dict
        Whether the "data", and each part given as a frame, have rows that repeat others.
    fingerprint : int
        A checksum of the call and the responses, so that different fits draw independently.
    dropped_refit : float or None
        If a refit was worse than the model before it and was dropped, the ratio of their losses.
    latest_time
        For a fit without its rows, the latest time that it trained on.
    response_range : tuple of float
        Round numbers between which all the fitted responses lie.
    """

    arguments: dict[str, Any]
    sharpness: str
    seed: int
    roles: dict[str, str | None]
    counts: dict[str, int]
    reused: dict[str, int]
    leakage_notes: dict[str, tuple[str, ...]]
    with_copies: dict[str, bool]
    fingerprint: int
    dropped_refit: float | None = None
    latest_time: Any = None
    response_range: tuple[float, float] = (-math.inf, math.inf)

    @property
    def is_plain(self) -> bool:
        """Whether the rows have no weights, groups or copies, which allows a tighter bound."""
        return not self.roles.keys() & {"weights", "groups"} and not self.has_copies("holdout")

    def has_copies(self, part: str) -> bool:
        """Tell whether the fitted data, or a part's own frame, have copies."""
        return self.with_copies["data"] or self.with_copies.get(part, False)

    @property
    def is_cross_fitted(self) -> bool:
        """Whether the validation rows are the training rows, predicted out of fold."""
        return "folds" in self.counts

    def label(self, part: str | None) -> str:
        """Name the rows of a part, as in "448 holdout rows"."""
        if part == "validation" and self.is_cross_fitted:
            return "out-of-fold"
        return "training" if part in ("train", None) else str(part)
