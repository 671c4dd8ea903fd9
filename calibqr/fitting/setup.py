"""How a fit was asked for, and what became of its rows."""

from dataclasses import dataclass

from calibqr.plain import stored


@stored("setup")
@dataclass(frozen=True)
class Setup:
    """Facts of the call that outlive the rows.

    Attributes
    ----------
    arguments : dict
        The arguments given besides `eps`, as text.
    roles : dict
        For each of weights, groups and time in use, its column; None if it came as values.
    counts : dict
        Rows by part, and those left out as `missing`, `weightless` or `unsampled`.
    reused : dict
        For a part given as a frame, how many of its rows were used in fitting.
    leakage_notes : dict
        For such a part, sentences on whatever else may make its scores optimistic.
    """

    arguments: dict[str, str]
    sharpness: str
    seed: int
    roles: dict[str, str | None]
    counts: dict[str, int]
    reused: dict[str, int]
    leakage_notes: dict[str, tuple[str, ...]]

    @property
    def is_plain(self) -> bool:
        """Whether the rows have neither weights nor groups, which allows a tighter bound."""
        return not self.roles.keys() & {"weights", "groups"}
