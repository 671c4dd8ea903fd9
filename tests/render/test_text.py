import ast
from pathlib import Path

import calibqr
from calibqr.diagnostics.findings import Finding, as_table, folded
from calibqr.render.blocks import Table
from calibqr.render.outline import Outline
from calibqr.render.text import as_text


def printed(*blocks, findings=()):
    return as_text(Outline("Title", {"Rows": "3"}, as_table(findings), blocks)).splitlines()


def test_columns_line_up_with_wide_characters():
    lines = printed(Table("Terms", ["", "loss"], [["価格", "1.5"], ["abc", "10.25"]], "lr"))
    assert lines[-3:] == ["          loss", "  価格     1.5", "  abc    10.25"]


def test_findings_come_gravest_first_with_the_passes_in_one_line():
    verdicts = {"bias": "pass", "rows": "unknown", "coverage": "fail", "shape": "pass"}
    findings = [
        Finding(check, None, verdict, f"On {check}.") for check, verdict in verdicts.items()
    ]
    expected = ["  ! On coverage.", "  ? On rows.", "  + Passed the checks of bias and shape."]
    assert printed(findings=findings)[-3:] == expected


def test_a_name_cannot_command_the_terminal_or_stretch_a_table():
    rows = [["a\nb\x1b[2J", "1"], ["w" * 500, "2"]]
    lines = printed(Table("Terms", [], rows, "lr"))
    assert lines[-2].startswith("  a b [2J ")
    assert len(lines[-1]) == len(lines[-2]) < 80
    assert lines[-1].isascii()


def test_the_checks_with_too_few_rows_share_one_line():
    unsure = [Finding(check, None, "unknown", "Too few.") for check in ("bias", "coverage")]
    (joined,) = folded(as_table(unsure), "9 new rows")["message"]
    assert joined.endswith("9 new rows cannot decide the checks of bias and coverage.")
    alone = folded(as_table(unsure[:1]), "9 new rows")
    assert alone[["verdict", "message"]].to_numpy().tolist() == [["unknown", "Too few."]]
    assert folded(as_table([]), "9 new rows").empty


def test_findings_and_printouts_hold_only_ascii():
    package, others = Path(calibqr.__file__).parent, []
    paths = [
        p for part in ("diagnostics", "render", "results") for p in (package / part).rglob("*.py")
    ]
    for path in [*paths, package / "phrases.py"]:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        others += [(path.name, text) for text in texts if not str(text).isascii()]
    assert others == []
