"""The README and the vignettes: their code runs, and their links lead somewhere."""

import re

import pytest

import calibqr
from calibqr.models import METHODS
from calibqr.models.objectives import OBJECTIVES
from vignettes.build import HERE, PAGES, run_page
from vignettes.reference import reference_page

WITH_CODE = [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")]

NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def printouts(text):
    return re.findall(r"```text\n(.*?)```", text, re.DOTALL)


def is_stale(old, new):
    """Demand every word, and every number to 5% or its last digit, for other processors' sake."""
    if NUMBER.sub("#", old).split() != NUMBER.sub("#", new).split():
        return True
    for written, found in zip(NUMBER.findall(old), NUMBER.findall(new), strict=True):
        before, after = (float(number.replace(",", "")) for number in (written, found))
        last_digit = 10.0 ** -len(written.partition(".")[2])
        if abs(after - before) > max(0.05 * abs(before), 1.01 * last_digit):
            return True
    return False


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_a_pages_code_runs_and_prints_what_it_says(page, tmp_path):
    registers = [(register, register.copy()) for register in (OBJECTIVES, METHODS)]
    try:
        fresh = run_page(page, tmp_path)
    finally:
        for register, before in registers:  # The page on the architecture adds to them.
            register.clear()
            register.update(before)
    written, found = (printouts(text) for text in (page.read_text(encoding="utf-8"), fresh))
    assert len(found) == len(written), fresh
    for old, new in zip(written, found, strict=True):
        assert not is_stale(old, new), f"Run: make docs\n{old}\n{new}"


def test_a_printout_is_stale_with_other_words_or_other_numbers():
    printout = "ECE 0.015, and a 95% width of 13.20 on 3,028 holdout rows"
    assert not is_stale(printout, printout.replace("13.20", "13.31"))
    assert is_stale(printout, printout.replace("13.20", "14.20"))
    assert is_stale(printout, printout.replace("holdout", "training"))
    assert is_stale(printout, "ECE 0.015, and an interval score of 13.20 on 3,028 new rows")


def test_the_reference_is_current_and_whole():
    page = (HERE / "reference.md").read_text(encoding="utf-8")
    assert page == reference_page(), "Run: make docs"
    assert all(f"## {name}\n" in page for name in calibqr.__all__)


def test_links_lead_to_files():
    pages = [*PAGES, HERE.parent / "CONTRIBUTING.md", *HERE.parent.glob("reports/**/*.md")]
    targets = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(targets) > 20
    assert [target for target in targets if not target.exists()] == []
