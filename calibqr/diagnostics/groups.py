"""What a fit with terms such as ``(1 | g)`` says of its groups, and of each case of rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import noise_floor
from calibqr.data.chunks import chunks
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState
from calibqr.models.groups.effects import GroupEffects
from calibqr.phrases import fixed, listed, nominal, percent

_FEW_GROUPS = 30
_BEYOND_CHANCE = 3  # In noise floors. A correct model's ECE passes that about once in 1,000.


def _effects(state: FitState) -> list[GroupEffects]:
    return [member.groups for member in state.model.models if member.groups]


def with_effect_rows(state: FitState, rows: Observations) -> Observations:
    """Tell new rows how well their groups' effects are known, so they are judged given those."""
    design, each = state.design, _effects(state)
    columns = [grouping.expression.columns for grouping in design.groupings]
    if (
        not (each and len(rows))
        or (role := (state.setup.roles.get("groups") or "",)) not in columns
    ):
        return rows
    parts = (rows.take(part).table() for part in chunks(len(rows), design.width))
    at = columns.index(role)
    codes = np.concatenate([design.encode(part).levels[:, at] for part in parts])
    return replace(rows, effect_rows=each[-1].sizes[at][codes].astype(float))


def effects_table(state: FitState) -> pd.DataFrame:
    """Return a row for each level that has an effect, averaged over the folds' models."""
    if not (each := _effects(state)):
        raise CalibqrError("This fit has no effects of groups. Add a term such as (1 | g).")
    tables = []
    for at, grouping in enumerate(state.design.groupings):
        shifts, scales = np.mean([effects.by_level(at) for effects in each], axis=0)
        columns = {"level": grouping.levels, "n": each[-1].sizes[at][:-1]}
        table = pd.DataFrame(columns | {"estimate": shifts, "scale": scales}).query("n > 0")
        table["estimate"] -= table["estimate"].mean()
        table["scale"] /= np.exp(np.log(table["scale"]).mean())
        table.insert(0, "group", grouping.expression.label)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def group_tables(state: FitState) -> dict[str, pd.DataFrame]:
    """Return the summary's tables: `groups` by term, and the held-out scores of the `cases`."""
    if not (each := _effects(state)):
        return {}
    groups = {
        grouping.expression.label: {
            "levels": np.count_nonzero(each[-1].sizes[at]),
            "std": np.sqrt(np.mean([effects.centre.tables[at][-1, 1] for effects in each])),
        }
        for at, grouping in enumerate(state.design.groupings)
    }
    names = ["n", "effective_size", "ece", "pinball", "width", "coverage"]
    cases = {
        state.design.case_name(case.known): [getattr(case.card, name) for name in names]
        for case in state.audit.cases
    }
    return {
        "groups": pd.DataFrame.from_dict(groups, orient="index"),
        "cases": pd.DataFrame.from_dict(cases, orient="index", columns=names, dtype=float),
    }


def group_notes(state: FitState) -> tuple[str, ...]:
    """Say which case the other figures are of, and what weakens those of new groups."""
    if not (each := _effects(state)):
        return ()
    name, notes = state.design.groupings[0].expression.label, []
    if state.effects_saw(state.audit.source):
        notes.append(
            f"The scores and bounds are for rows of a new {name}, unless they name a known one."
        )
    elif state.audit.source is not None:
        notes.append(
            f"The scores for a new {name} come from the same held-out rows with their levels "
            "hidden, so they are optimistic if new groups differ from these."
        )
    if (count := np.count_nonzero(each[-1].sizes[0])) < _FEW_GROUPS:
        notes.append(
            f"With {count} levels of {name}, the spread of their effects is only roughly known, "
            "so this fit's intervals for a new one may be too wide or too narrow."
        )
    if state.choice.fitted_levels is not None:
        notes.append(
            f"The coefficients are those of rq over all the groups, clustered by {name}. "
            "Predictions differ: they add each group's effect to lines fitted within groups."
        )
    return tuple(notes)


def candidate_notes(state: FitState) -> tuple[str, ...]:
    """Say that the candidates' scores are on a scale of their own, if there is a choice."""
    if not _effects(state) or len(state.choice.candidates) < 2:
        return ()
    names = listed([grouping.expression.label for grouping in state.design.groupings])
    return (
        f"The candidates were scored with the effects of {names} taken out, so their widths and "
        f"losses are not in the units of {state.design.response_name}.",
    )


def case_findings(state: FitState) -> list[Finding]:
    """Say which case the other checks see, and report a miscalibrated one among the rest."""
    findings, are_new = [], state.effects_saw(state.audit.source)
    if are_new:
        name = state.design.groupings[0].expression.label
        message = (
            f"These findings are for rows of a new {name}, whose effect is unknown. The table of "
            "known and new groups has the scores of both."
        )
        findings.append(Finding("groups", None, "note", message))
    for case in state.audit.cases:
        card, floor = case.card, noise_floor(case.card.effective_size)
        is_checked = not any(case.known) if are_new else all(case.known)
        if not is_checked and card.ece > max(state.eps, _BEYOND_CHANCE * floor):
            message = (
                f"For rows of a {state.design.case_name(case.known)}, the quantiles are "
                f"miscalibrated: the ECE is {fixed(card.ece)} where chance gives {fixed(floor)}, "
                f"and raw {nominal(state.level)} intervals cover {percent(card.coverage)}. "
                "interval() allows for that, and conformalize() corrects the quantiles."
            )
            findings.append(Finding("groups", None, "fail", message))
    return findings
