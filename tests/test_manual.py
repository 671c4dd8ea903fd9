"""The README and the vignettes: their code runs, and their links lead somewhere."""

import re

import pytest

import calibqr
from calibqr.models import METHODS
from calibqr.models.objectives import OBJECTIVES
from vignettes.build import HERE, PAGES, run_page
from vignettes.reference import reference_page

WITH_CODE = [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_a_pages_code_runs_and_prints_where_it_says(page, tmp_path):
    registers = [(register, register.copy()) for register in (OBJECTIVES, METHODS)]
    try:
        fresh = run_page(page, tmp_path)
    finally:
        for register, before in registers:  # The page on the architecture adds to them.
            register.clear()
            register.update(before)
    assert fresh.count("```text") == page.read_text(encoding="utf-8").count("```text"), fresh


def test_the_reference_is_current_and_whole():
    page = (HERE / "reference.md").read_text(encoding="utf-8")
    assert page == reference_page(), "Run: make docs"
    assert all(f"## {name}\n" in page for name in calibqr.__all__)


def test_links_lead_to_files():
    pages = [*PAGES, *HERE.parent.glob("reports/**/*.md")]
    targets = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(targets) > 20
    assert [target for target in targets if not target.exists()] == []
