"""What to write in place of a function or a name that formulas do not have."""

import difflib
from collections.abc import Iterable

from calibqr.errors import suggestion
from calibqr.formula.syntax import ROW_DEPENDENT

_CONTRASTS = (
    "Factors have treatment contrasts, and ordered(g) has polynomial ones. Choose the reference "
    'level with relevel(g, ref="b"); predictions are the same under any contrasts.'
)
_FIXES = {
    "cbind": "A formula has one response. Fit one at a time, and join predictors with +.",
    "Surv": "It must be the whole left side, with any link inside: Surv(log(time), event) ~ x.",
    "s te ti cr cc lo qss rcs pspline": "For a smooth curve, use ns(x, df=5).",
    "polym": "Cross the polynomials: poly(x, 2) * poly(z, 2).",
    "lag lead diff shift cumsum cumprod cummax cummin rank sum length ave ntile": ROW_DEPENDENT,
    "Error cluster strata": "groups= keeps each group whole within one part of the split.",
    "paste paste0": "For a level per combination, use interaction(a, b).",
    "as.Date as.POSIXct ymd": 'Use pd.to_datetime first, and compare as in t > "2024-01-31".',
    "wday weekdays months format": "Use weekday(t), where Monday is 0, month(t) or year(t).",
    "addNA fillna coalesce replace_na": 'Use ifelse(is.na(x), 0, x), or pass missing="keep".',
    "if case_when switch": "Use ifelse(test, yes, no), which may be nested.",
    "reorder fct_relevel fct_reorder": 'Give the order: factor(g, levels=c("b", "a")).',
    "between": "Use I(x >= low & x <= high).",
    "isin": 'Use I(g %in% c("a", "b")).',
    "astype": "Use factor(x) or as.numeric(x).",
    "Sum Helmert Poly Diff contr.sum contr.helmert contr.poly contr.treatment": _CONTRASTS,
}
_BY_NAME = {name: fix for names, fix in _FIXES.items() for name in names.split()}


def for_name(name: str) -> str | None:
    """Return the advice for a name that asks for contrasts."""
    return _CONTRASTS if _BY_NAME.get(name) == _CONTRASTS else None


def for_method(name: str) -> str:
    """Return the advice for a method called on a column, as in ``x.shift(1)``."""
    return _BY_NAME.get(name, ROW_DEPENDENT)


def for_function(name: str, typed: str, known: Iterable[str]) -> str:
    """Return the advice for a function that is not among the `known` ones."""
    if name in _BY_NAME:
        return _BY_NAME[name]
    # Suggest only likely typos, since another function with a similar name would be wrong advice.
    slips = [
        other
        for other in known
        if sorted(other.lower()) == sorted(name.lower())
        or difflib.SequenceMatcher(None, name, other).ratio() > 0.85
    ]
    return (
        f"It is not a known function.{suggestion(name, slips)} Prepare the column first, or pass "
        f"your own function as context={{{typed!r}: ...}}."
    )
