"""Run the manual's code, and write what it prints and draws back into the pages.

Each `python` block runs in order. A `text` block right after it gets its printout, and a picture
under `figures/` right after either gets its figure.
"""

import contextlib
import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib
import pandas as pd

from calibqr import CalibqrWarning
from vignettes.reference import reference_page

HERE = Path(__file__).resolve().parent
PAGES = [HERE.parent / "README.md", *sorted(HERE.glob("*.md"))]
_EXAMPLE = re.compile(
    r"(?P<block>```python\n(?P<code>.*?)```\n)"
    r"(?P<printout>\n```text\n.*?```\n)?"
    r"(?P<picture>\n!\[[^\]]*\]\((?P<path>figures/(?!report)[\w-]+\.png)\)\n)?",
    re.DOTALL,
)


def _printout(code: str, names: dict[str, object], page: Path) -> str:
    """Run a block, and return what a user would see, with our warnings in their place."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stream,
        warnings.catch_warnings(action="always", category=CalibqrWarning),
        pd.option_context("display.width", 100, "display.max_columns", 20),
    ):
        warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {message}")
        exec(compile(code, page.name, "exec"), names)
    return stream.getvalue()


def run_page(page: Path, pictures: Path) -> str:
    """Return the page with fresh printouts, having saved its figures under `pictures`."""
    matplotlib.use("agg")
    from matplotlib import pyplot

    names: dict[str, object] = {"__name__": "__main__"}

    def refreshed(example: re.Match[str]) -> str:
        printed = _printout(example["code"], names, page)
        if example["picture"]:
            if not pyplot.get_fignums():
                raise ValueError(
                    f"{page.name} shows {example['path']}, which its code never draws."
                )
            (pictures / example["path"]).parent.mkdir(exist_ok=True)
            pyplot.savefig(pictures / example["path"], dpi=100, bbox_inches="tight")
        pyplot.close("all")
        printout = f"\n```text\n{printed}```\n" if printed else ""
        return example["block"] + printout + (example["picture"] or "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return _EXAMPLE.sub(refreshed, page.read_text(encoding="utf-8"))


def main() -> None:
    """Rewrite the pages named on the command line, or all of them."""
    (HERE / "reference.md").write_text(reference_page(), encoding="utf-8")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(run_page(page, HERE), encoding="utf-8")


if __name__ == "__main__":
    main()
