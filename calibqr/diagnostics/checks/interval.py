"""The check of `interval()` on rows that took no part in sizing it."""

from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.remedies import TRACK
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, hidden, too_few
from calibqr.phrases import nominal, percent


def interval_finding(checks: Checks, sized_on: float) -> Finding:
    """Test whether `interval()` covers too little.

    Its guarantee is an average over the `sized_on` calibration rows, so their sampling error adds
    to that of these rows. It promises at least its level, so covering more is no fault.
    """
    level, (_, [share], own) = checks.scores.level, checks.overall([checks.covered])
    size = float(own.size[0])
    facts = f"{percent(share)} of {checks.rows.phrase} at the {nominal(level)} level"
    precision = own.times(1 / (1 + size / max(sized_on, 1)))
    if precision.at_most(share, level)[0] < ALARM["interval"]:
        message = (
            f"The prediction interval is too narrow: it covers {facts}. These rows differ "
            "from those it was "
            "sized on; calibrate() on rows like them, or refit."
        )
        if checks.rows.time is not None:
            message += f" If the data drift, {TRACK}."
        return Finding("interval", None, "fail", message)
    if not checks.reaches(checks.covered):
        return hidden("interval", "an end of the prediction interval")
    if size < ENOUGH_ROWS or size * (1 - level) < 5 - 1e-9:
        detail = f"it covers {facts}{checks.size_in_words}"
        return too_few("interval", "the prediction interval covers enough", detail)
    return Finding(
        "interval",
        None,
        "pass",
        f"The prediction interval covers {facts}, which is enough within chance.",
    )
