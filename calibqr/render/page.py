"""The report: one HTML file, with findings first and then the evidence."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import RLock

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.diagnostics.findings import folded, headline
from calibqr.diagnostics.overview import Overview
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
) -> Path:
    """Write the report of a fit."""
    earlier = ", before the model was refitted on them too" * is_before_refit
    facts = outline.fit_facts(overview) | {"Checked on": outline.rows_checked(checked) + earlier}
    findings = folded(checked.findings, outline.sized_rows(checked))
    head = Outline(overview.title, facts, findings, [])
    body = sections.of_fit(overview, checked, drivers)
    tiles = _tiles(checked, _promised(checked, coverage))
    return _write(path, head, headline(checked.findings), tiles, body)


@one_at_a_time()
def write_assessment(path: PathLike, checked: Assessment) -> Path:
    """Write the report of any model's predictions."""
    head, body = outline.of_assessment(checked), sections.of_assessment(checked)
    return _write(path, head, headline(head.findings), _tiles(checked), body)


@one_at_a_time()
def write_comparison(path: PathLike, comparison: ComparisonTables) -> Path:
    """Write the report of a comparison."""
    head, body = outline.of_comparison(comparison), sections.of_comparison(comparison)
    return _write(path, head, headline(head.findings), [], body)


def _write(path: PathLike, head: Outline, verdict: str, tiles: list[Tile], body: Sections) -> Path:
    target, numbers = destination(path), count(1)
    page = filled(
        "report.html",
        outline=head,
        verdict=verdict,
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
        return "No guarantee", "no rows were held out; pass new ones as data= to measure it"
    if not coverage.is_met:
        return "No guarantee", f"that takes {coverage.rows_needed:,}, and there are {coverage.rows}"
    if checked.censored and math.isnan(checked.metrics["coverage"]):
        side = f'; interval(side="{coverage.proven_side}") is guaranteed'
        return "Unknown", check_tables.HIDDEN_END + side * bool(coverage.proven_side)
    own = f"{percent(coverage.low)} to {percent(coverage.high)}"
    chance = RANGE_CHANCE
    if checked.tied:
        own, chance = f"{percent(coverage.low)} or more", (1 + chance) / 2
    remark = f"this fit covers {own} with {nominal(chance)} confidence, judged on {coverage.rows}"
    if coverage.is_proven:
        return f"At least {level}", f"guaranteed on average; {remark}"
    return f"About {level}", f"not proven; if new rows are like these, {remark}"


def _tiles(checked: Assessment, promised: tuple[str, str] | None = None) -> list[Tile]:
    values, prefix = checked.metrics, "interval_" * checked.conformal
    name, coverage = check_tables.interval_name(checked), values[f"{prefix}coverage"]
    measured = percent(coverage), f"of {checked.rows}"
    if math.isnan(coverage):
        measured = promised or ("Unknown", check_tables.HIDDEN_END)
    tiles = [(f"Coverage, {name}", *measured)]
    if checked.side == "both":
        width = number(values[f"{prefix}width"], 4), f"in units of {checked.response}"
        if math.isinf(values[f"{prefix}width"]):
            width = "Unbounded", "the rows cannot place one of its ends"
        tiles.append(("Its mean width", *width))
    tiles.append(
        ("Calibration error (ECE)", fixed(values["ece"]), check_tables.noise_floor(checked))
    )
    if "marginal" in checked.skill.index:
        skill = percent(checked.skill.loc["marginal", "skill"])
        tiles.append(("Skill", skill, "of the loss saved by using the predictors"))
    return tiles
