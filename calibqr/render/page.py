"""The report: one HTML file, with the verdict first and then the evidence."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import RLock

from calibqr.data.dataset import PARTS
from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.diagnostics.findings import folded, headline
from calibqr.diagnostics.overview import Overview
from calibqr.errors import counted
from calibqr.files import PathLike, destination, replacing
from calibqr.fitting.ece_bounds import RANGE_CHANCE, Coverage
from calibqr.phrases import fixed, nominal, number, percent
from calibqr.render import check_tables, outline, sections
from calibqr.render.charts.svg import drawn
from calibqr.render.html import filled
from calibqr.render.outline import Outline
from calibqr.render.sections import Drivers, Sections

# A name, a figure, and a remark under it.
Tile = tuple[str, str, str]
_LOCK = RLock()


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Make threads take turns at reports.

    pandas saves and restores the warnings filters in many of its calls, so two threads that are
    inside it at once can leave them changed.
    """
    with _LOCK:
        yield


@one_at_a_time()
def write_fit(
    path: PathLike,
    overview: Overview,
    checked: Assessment,
    drivers: Drivers,
    coverage: Coverage | None,
    is_before_refit: bool,
    title: str | None,
) -> Path:
    """Write the report of a fit."""
    earlier = ", before the model was refitted on them too" * is_before_refit
    facts = outline.fit_facts(overview) | {"Checked on": outline.rows_checked(checked) + earlier}
    findings = folded(checked.findings, outline.sized_rows(checked))
    findings = findings.query("check != 'groups' or verdict != 'note'")
    head = Outline(title or f"Predictions of {checked.response}", facts, findings, [])
    fitted = counted(sum(overview.rows.get(part, 0) for part in PARTS))
    subtitle = f"{overview.title} on {fitted}, checked on {facts['Checked on']}."
    if overview.widths and checked.label != "new":
        subtitle += (
            " Unless they say otherwise, the checks are for a group that the model has not seen."
            * ("new" not in checked.label and not is_before_refit)
        )
    body = sections.of_fit(overview, checked, drivers, facts)
    tiles = _tiles(checked, _promised(checked, coverage), overview)
    return _write(path, head, _verdict(checked, coverage), tiles, body, subtitle)


def _verdict(checked: Assessment, coverage: Coverage | None) -> str:
    """Say in a sentence whether to trust a fit's intervals."""
    found, level = headline(checked.findings), nominal(checked.metrics["level"])
    if (checked.findings["verdict"] == "fail").any():
        return f"Use these predictions with care: {found[0].lower()}{found[1:]}."
    if coverage is None or not coverage.is_met:
        found = found.partition(", but")[0]
        return f"{found}, but too few rows were held out to vouch for the {level} intervals."
    if not found.endswith("in the calibration"):
        return f"{found}."
    promise = "at least" if coverage.is_proven else "about"
    return (
        f"The checks found no fault: for new rows like these, {promise} {level} of the values of "
        f"{checked.response} should fall within their prediction intervals."
    )


@one_at_a_time()
def write_assessment(path: PathLike, checked: Assessment) -> Path:
    """Write the report of any model's predictions."""
    head, body = outline.of_assessment(checked), sections.of_assessment(checked)
    return _write(path, head, f"{head.facts.pop('Verdict')}.", _tiles(checked), body)


@one_at_a_time()
def write_comparison(path: PathLike, comparison: ComparisonTables) -> Path:
    """Write the report of a comparison."""
    head, body = outline.of_comparison(comparison), sections.of_comparison(comparison)
    return _write(path, head, f"{headline(head.findings)}.", [], body)


def _write(
    path: PathLike,
    head: Outline,
    verdict: str,
    tiles: list[Tile],
    body: Sections,
    subtitle: str = "",
) -> Path:
    target, numbers = destination(path), count(1)
    page = filled(
        "report.html",
        outline=head,
        verdict=verdict,
        subtitle=subtitle,
        tiles=tiles,
        sections={title: blocks for title, blocks in body.items() if blocks},
        draw=lambda chart: drawn(chart, f"c{next(numbers)}"),
    )
    with replacing(target) as stream:
        stream.write(page.encode(errors="replace"))
    return target


def _promised(checked: Assessment, coverage: Coverage | None) -> tuple[str, str]:
    """Return the guarantee of `interval()` and a remark, for rows that cannot measure it."""
    level = nominal(checked.metrics["level"])
    if coverage is None:
        return "No guarantee", "no rows were held out to measure it"
    if not coverage.is_met:
        needed = counted(coverage.rows_needed)
        return "No guarantee", f"that takes {needed}, and there are {coverage.rows}"
    if checked.censored and math.isnan(checked.metrics["coverage"]):
        side = f"; the {coverage.proven_side} end alone is guaranteed"
        return "Unknown", check_tables.HIDDEN_END + side * bool(coverage.proven_side)
    own = f"{percent(coverage.low)} to {percent(coverage.high)}"
    chance = RANGE_CHANCE
    if checked.tied:
        own, chance = f"{percent(coverage.low)} or more", (1 + chance) / 2
    remark = f"this fit covers {own} with {nominal(chance)} confidence"
    if coverage.is_proven:
        return f"At least {level}", f"guaranteed on average; {remark}"
    return f"About {level}", f"not proven; if new rows are like these, {remark}"


def _tiles(
    checked: Assessment, promised: tuple[str, str] | None = None, overview: Overview | None = None
) -> list[Tile]:
    values, prefix = checked.metrics, "interval_" * checked.conformal
    name, coverage = check_tables.interval_name(checked), values[f"{prefix}coverage"]
    verdicts = checked.findings.query("check == 'interval'")["verdict"].tolist()
    is_by_chance = coverage < values["level"] and verdicts == ["pass"]
    measured = (
        percent(coverage),
        f"of {checked.rows}" + "; the shortfall is within chance" * bool(is_by_chance),
    )
    if math.isnan(coverage):
        measured = promised or ("Unknown", check_tables.HIDDEN_END)
    tiles = [(f"Coverage of the {name}", *measured)]
    if checked.side == "both":
        width = number(values[f"{prefix}width"], 3), f"in units of {checked.response}"
        if overview and overview.widths and checked.label != "new":
            (known, narrow), (new, wide) = overview.widths.items()
            width = number(narrow), f"{width[1]}, for a {known}; {number(wide)} for a {new}"
        width = width[0], width[1] + ", within the range that was recorded" * checked.censored
        if "inf" in width[0]:
            width = "Unbounded", "the rows cannot place one of its ends"
        tiles.append(("Its mean width", *width))
    if "marginal" in checked.skill.index:
        skill = checked.skill.loc["marginal", "skill"]
        name, way = ("Loss", "more") if skill < -0.005 else ("Gain", "less")
        remark = f"{way} prediction error than without them"
        tiles.append((f"{name} from the predictors", f"{abs(skill):,.0%}", remark))
    aside = f"the mean gap between stated and observed chances; {check_tables.noise_floor(checked)}"
    return [*tiles, ("Calibration error (ECE)", fixed(values["ece"]), aside)]
