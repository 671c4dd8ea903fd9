"""The table of terms, with its measures side by side: for a summary, and for a paper."""

import math
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from calibqr.diagnostics.inspection import TermTable
from calibqr.diagnostics.terms import COEFFICIENT, LEADING_TERMS, importance_of
from calibqr.errors import counted
from calibqr.phrases import listed, nominal, printable, shortened
from calibqr.render.blocks import COLUMNS, Table

_WIDEST_NAME, _SHORTEST_NAME, _MOST_DECIMALS = 30, 12, 7
_INTERCEPT = "Intercept"
_LATEX = {each: f"\\{each}" for each in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, LaTeX would read these as options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
# pdflatex knows Greek letters and these signs only as mathematics.
_LATEX |= {chr(0x2264): r"$\le$", chr(0x2265): r"$\ge$"}
for _letter in map(chr, range(0x3B1, 0x3CA)):
    _word = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _LATEX[_letter] = "o" if _word == "omicron" else f"$\\{_word}$"
    if _word in {"gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "phi", "psi", "omega"}:
        _LATEX[_letter.upper()] = f"$\\{_word.title()}$"


def estimates(values: pd.Series, errors: pd.Series) -> list[str]:
    """Write a row's estimates with their standard errors, to two digits of each error.

    Examples
    --------
    >>> estimates(pd.Series([8.123, -42.0]), pd.Series([0.41, 1.5]))
    ['8.12 (0.41)', '-42.0 (1.5)']
    """
    comma = "," * bool((values.abs() >= 10_000).any() or (errors >= 10_000).any())
    sizes = errors.where((errors > 0) & (errors < math.inf), values.abs() / 10)
    is_scientific = sizes[sizes > 0].max() < 1e-5 or values.abs().max() >= 1e9

    def written(value: float, error: float) -> str:
        size = error if 0 < error < math.inf else abs(value) / 10 or 10
        decimals = min(max(1 - math.floor(math.log10(size)), 0), _MOST_DECIMALS)
        form = "z.2e" if is_scientific else f"z{comma}.{decimals}f"
        return f"{value:{form}}" + f" ({error:{form}})" * math.isfinite(error)

    return [
        written(*pair) if math.isfinite(pair[0]) else "-"
        for pair in zip(values, errors, strict=True)
    ]


def _name(term: str, contrast: str, reference: str) -> str:
    if contrast in (COEFFICIENT, "slope"):
        return term.replace("[T.", "[") if contrast == COEFFICIENT else term
    if contrast.startswith("slope"):
        return f"{term}, {contrast.removeprefix('slope ')}"
    return f"{term}[{contrast.removesuffix(f' - {reference}')}]"


def _heading(kind: str, level: float, response: str) -> str:
    if kind == "quantile":
        return nominal(level)
    return "Mean" if math.isnan(level) else f"P({shortened(response, 14)} > {level:g})"


def _shown(table: pd.DataFrame, importances: pd.Series, most: int) -> pd.Index:
    """Choose rows: the clearest of each leading term, then the next clearest of each, and so on."""
    clearness = (table["estimate"] / table["std_error"]).abs().groupby(table["row"]).max().fillna(0)
    terms = table.groupby("row")["group"].first()
    turns = clearness.groupby(terms).rank(ascending=False, method="first")
    ranked = pd.DataFrame({"turn": turns.mask(terms == _INTERCEPT, 0), "rank": -importances})
    most += int((terms == _INTERCEPT).any())
    return ranked.sort_values(["turn", "rank"], kind="stable").index[:most].sort_values()


def terms_table(terms: TermTable, response: str, most: int | None = None) -> list[Table]:
    """Return the table with a row for each contrast, or for `most` of them; none if it is empty."""
    if (table := terms.table).empty:
        return []
    kind, are_coefficients = table.columns[2], table["contrast"].iloc[0] == COEFFICIENT
    groups = table["term"].str.partition("[")[0] if are_coefficients else table["term"]
    table = table.assign(row=table.groupby(["term", "contrast"], sort=False).ngroup(), group=groups)
    firsts = table.groupby("row")[["term", "contrast"]].first()
    importances = firsts["term"].map(
        lambda x: importance_of(x, terms.importances, are_coefficients)
    )
    shown, rows, seen = _shown(table, importances, most or len(firsts)), [], set[str]()
    for _, own in table[table["row"].isin(shown)].groupby("row"):
        term, contrast, group, row = own.iloc[0][["term", "contrast", "group", "row"]]
        name = _name(term, contrast, terms.references.get(term, ""))
        share = math.nan if group in seen else importances[row]
        seen.add(group)
        cells = estimates(own["estimate"], own["std_error"])
        importance = "" if math.isnan(share) else f"{max(share, 0):,.0%}"
        rows.append([name, *cells, importance])
    headings = [_heading(kind, level, response) for level in table.loc[table["row"] == 0, kind]]
    subject = "the quantiles of " * (kind == "quantile") + (terms.subject or response)
    title = f"{'Coefficients for' if are_coefficients else 'Average effects on'} {subject}"
    note = _note(
        terms, [x for x in terms.references if x in seen], table.loc[~table["row"].isin(shown)]
    )
    header, align = ["", *headings, "Importance"], "l" + "r" * (len(headings) + 1)
    if not any(row[-1] for row in rows):
        header, rows, align = header[:-1], [row[:-1] for row in rows], align[:-1]
    if most is not None:
        columns = list(zip(header, *rows, strict=True))[1:]
        room = COLUMNS - 2 - sum(3 + max(map(len, column)) for column in columns)
        rows = [[shortened(name, max(room, _SHORTEST_NAME)), *cells] for name, *cells in rows]
    return [Table(f"{title}, per unit (standard errors)", header, rows, align, note)]


def _note(terms: TermTable, factors: list[str], hidden: pd.DataFrame) -> str:
    references = [shortened(f"{name}[{terms.references[name]}]", _WIDEST_NAME) for name in factors]
    groups = [shortened(name, _WIDEST_NAME) for name in hidden["group"].unique()]
    left_out = [f"{counted(hidden['row'].nunique())} of {listed(groups, 2)}"] if groups else []
    # A factor of many levels may matter most of all, so the weightiest of the others is named.
    shares = {name: np.nan_to_num(terms.importances.get(name, 0)) for name in terms.others}
    for name in sorted(shares, key=lambda name: -shares[name])[:1]:
        left_out.append(f"{shortened(name, _WIDEST_NAME)} (importance {max(shares[name], 0):,.0%})")
    left_out += [counted(len(shares) - 1, "more term")] * (len(shares) > 1)
    sentences = [f"Levels are compared with {listed(references, LEADING_TERMS // 2)}."] * bool(
        factors
    )
    sentences += ["Importance is how much the error grows if a term is shuffled."] * bool(
        terms.importances
    )
    return " ".join(sentences + [f"Not shown: {listed(left_out)}."] * bool(left_out))


def as_latex(table: Table) -> str:
    """Return a `table` environment that needs no package."""

    def text(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(cell))

    def line(cells: list[str], write: Callable[[str], str] = text) -> str:
        return " & ".join([text(cells[0]), *map(write, cells[1:])]) + r" \\"

    def figure(cell: str) -> str:
        return "--" if cell == "-" else text(cell).replace("-", "$-$")

    return "\n".join(
        [
            r"\begin{table}[ht]",
            r"\centering",
            rf"\caption{{{text(f'{table.title}. {table.note}')}}}",
            rf"\begin{{tabular}}{{{table.align}}}",
            r"\hline",
            line(list(table.header)),
            r"\hline",
            *(line(list(row), figure) for row in table.rows),
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )
