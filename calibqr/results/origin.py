"""The call and the frames that a fit came from, and how `update` changes that call."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from calibqr.data.dask_frames import is_dask
from calibqr.data.frames import as_frame, has_column
from calibqr.errors import CalibqrError
from calibqr.fitting.arguments import ROLES, Arguments, Unkept, unused_by
from calibqr.fitting.state import FitState
from calibqr.formula.updating import updated_formula
from calibqr.phrases import listed


@dataclass(frozen=True)
class Origin:
    """What `conformalize(by=)` and `update` need beyond the fit itself. It is never saved.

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
        kept = {name: _as_it_is(source) for name, source in sources.items() if source is not None}
        return replace(self, frames=self.frames | kept)

    def updated(
        self, state: FitState, formula: str | None, data: Any, changes: dict[str, Any]
    ) -> Arguments:
        """Return the arguments of `update`: those of the fit, with some changes."""
        design, kept = state.design, self.arguments
        if formula is not None:
            labels = [variable.expression.label for variable in design.variables]
            terms = [":".join(labels[at] for at in term) for term in design.crossings]
            terms += [f"(1 | {each.expression.label})" for each in design.groupings]
            formula = updated_formula(
                design.formula, terms + ["0"] * (not design.intercept), formula
            )
        if kept is not None and data is not None:
            self._refuse_stale_values(state, {k: kept[k] for k in kept if k not in changes}, data)
        elif kept is not None:
            data = self.frames["data"]
        elif data is None:
            data, roles = _saved_data(state)
            kept = state.setup.arguments | roles
        dropped = unused_by(changes["method"]) if "method" in changes else ()
        kept = {
            k: v
            for k, v in (state.setup.arguments if kept is None else kept).items()
            if k not in dropped
        }
        # `select` may have changed eps since the call.
        given = kept | {"eps": state.eps} | changes
        for name, value in given.items():
            if isinstance(value, Unkept):
                raise CalibqrError(
                    f"The fit was made with {name}={value}, which a saved fit does not keep. Give "
                    f"{name}= to update() again."
                )
        return Arguments.of(given | {"formula": formula or design.formula, "data": data})

    def _refuse_stale_values(self, state: FitState, kept: dict[str, Any], data: Any) -> None:
        """Refuse to pair the old call's values for each row with rows that may be other ones."""
        needed = [column.name for column in state.design.columns]
        stale = [
            f"{role}="
            for role in ROLES
            if pd.api.types.is_list_like(values := kept.get(role))
            and not _are_same_rows(self.frames["data"], data, needed, isinstance(values, pd.Series))
        ]
        if stale:
            raise CalibqrError(
                f"The fit was given {listed(stale)} as a value for each row, and data does not "
                f"have the same rows in the same order. Give {listed(stale)} to update() again: "
                "the values for these rows, a column's name, or None."
            )


def _as_it_is(source: Any) -> Any:
    """Return a shallow copy of a table whose rows or columns could be replaced in place."""
    if isinstance(source, pd.DataFrame):
        return source.copy(deep=False)
    return source.copy() if isinstance(source, dict | list) else source


def _are_same_rows(old: Any, new: Any, needed: list[str], by_label: bool) -> bool:
    """Tell whether two tables agree in every column that they share, the `needed` among them."""
    if is_dask(old) or is_dask(new):
        return old is new
    old, new = as_frame(old), as_frame(new)
    if by_label and old.index.is_unique and not new.index.equals(old.index):
        if len(new) != len(old) or not new.index.isin(old.index).all():
            return False
        old = old.loc[new.index]
    shared = old.columns.intersection(new.columns)
    old, new = (each[shared].reset_index(drop=True) for each in (old, new))
    return {*needed} <= {*map(str, shared)} and bool(old.equals(new))


def _saved_data(state: FitState) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the kept columns with those of the roles, and the values of roles that had none."""
    if not state.has_rows:
        raise CalibqrError(
            "update() needs the fitted rows, and the fit was saved without them. Give data=, or "
            "save the fit with rows=True."
        )
    data, roles = state.kept_rows().data, state.setup.roles
    if data.copy_of is not None and "weights" in roles:
        raise CalibqrError(
            "The saved fit has pooled the weights of its repeated rows, so it cannot be fitted "
            "again from them. Give data=."
        )
    frame, unnamed = data.frame.copy(), {}
    for role, name in roles.items():
        values = getattr(data, role)
        if role == "groups":
            values = pd.arrays.IntegerArray(values, values < 0)
        values = pd.Series(values).array
        if name is None:
            unnamed[role] = values
        elif not has_column(frame, name):
            frame[name] = values
    return frame.set_axis(data.index), unnamed
