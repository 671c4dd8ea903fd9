"""Run the code in the manual of earlier commits on the present package.

    python -m vignettes.replay 549cd4b e9cf377

The public interface must keep working, so no block may fail. Printouts may differ.
"""

import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from vignettes.build import HERE, run_page


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=HERE.parent, encoding="utf-8")


def runs(commit: str, name: str) -> bool:
    """Run one page as it was at a commit, in a folder of its own. Print any error."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / Path(name).name
        page.write_text(_git("show", f"{commit}:{name}"), encoding="utf-8")
        try:
            run_page(page, Path(folder))
        except Exception:
            traceback.print_exc()
            return False
    return True


def main() -> None:
    """Run every page of the commits named on the command line, and fail if any page does."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    failures = 0
    for commit in sys.argv[1:]:
        names = _git("ls-tree", "--name-only", commit, "README.md", "vignettes/").split()
        for name in (name for name in names if name.endswith(".md")):
            has_run = runs(commit, name)
            failures += not has_run
            print(f"{commit}:{name} {'runs' if has_run else 'FAILS'}", flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
