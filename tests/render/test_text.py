from calibqr.diagnostics.findings import Finding, as_table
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
