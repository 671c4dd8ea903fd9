"""Photograph the top of the report that the README's example writes."""

import re
import shutil
import tempfile
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent


def main() -> None:
    """Run the example, and save the picture."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        raise SystemExit("The picture of the report needs Chromium on the PATH.")
    readme = (HERE.parent / "README.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        with redirect_stdout(StringIO()):
            exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0], {})
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True, viewport={"width": 1000, "height": 1250})
        page.goto(Path("fit.html").resolve().as_uri())
        page.screenshot(path=HERE / "figures" / "report.png")


if __name__ == "__main__":
    main()
