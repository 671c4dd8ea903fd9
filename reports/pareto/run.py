"""The CGQR paper's study: the calibration and sharpness fronts of six objectives, and our own."""

import argparse
from pathlib import Path

import pandas as pd
import torch

from calibqr.models.control import Control
from calibqr.models.objectives import OBJECTIVES
from reports import datasets, harness
from reports.pareto import published
from reports.pareto.figure import draw_fronts
from reports.pareto.tables import DEFAULT, Runs, all_tables, front_scores
from reports.pareto.trial import trial

HERE = Path(__file__).parent
LARGE = 5000


def read_arguments() -> argparse.Namespace:
    """Return the options; their defaults are the study as committed."""
    parser = harness.parser(__doc__)
    parser.add_argument("--size", default="2x64", metavar="DEPTHxWIDTH")
    parser.add_argument("--sets", nargs="+", default=list(published.LEAST_EPS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=1000)
    parser.add_argument("--large-epochs", type=int, default=250, help=f"above {LARGE} rows")
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def run_key(control: Control, name: str, seed: int, objective: str) -> str:
    """Return the name under which a run of the paper's network is kept."""
    return f"{control.depth}x{control.width}-{control.epochs}-{name}-{seed}-{objective}"


def paper_runs(frames: dict[str, pd.DataFrame], options: argparse.Namespace) -> Runs:
    """Run the six objectives seed by seed, so that an interrupted study has whole seeds."""
    depth, width = map(int, options.size.split("x"))
    runs = {}
    for seed in range(options.seeds):
        for name, frame in frames.items():
            epochs = options.large_epochs if len(frame) > LARGE else options.epochs
            control = Control.paper(depth=depth, width=width, epochs=epochs)
            for objective in OBJECTIVES:
                key = run_key(control, name, seed, objective)
                job = frame, objective, control, seed
                runs[name, seed, objective] = harness.resumable(HERE, key, trial, *job)
    return runs


def default_runs(frames: dict[str, pd.DataFrame], seeds: int) -> Runs:
    """Run calibqr's default network on the same splits."""
    return {
        (name, seed, DEFAULT): harness.resumable(
            HERE, f"default-{name}-{seed}", trial, frame, "pinball", Control(), seed
        )
        for seed in range(seeds)
        for name, frame in frames.items()
    }


def describe(options: argparse.Namespace, runs: Runs) -> str:
    """Say what was run, and on what."""
    minutes = sum(run["seconds"] for run in runs.values()) / 60
    return (
        f"Networks of {options.size.replace('x', '×')}, {options.seeds} seeds, "
        f"{options.epochs:,} epochs, or {options.large_epochs:,} on sets above {LARGE:,} rows: "
        f"{len(runs)} runs in {minutes:.0f} minutes of processor time, with --threads "
        f"{options.threads} on {harness.hardware()}, torch {torch.__version__}."
    )


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    options = read_arguments()
    torch.set_num_threads(options.threads)
    frames = {name: datasets.load(name, options.data) for name in options.sets}
    runs = paper_runs(frames, options)
    runs |= default_runs(frames, options.seeds)
    front_scores(runs).round(4).to_csv(HERE / "results.csv", index=False)
    draw_fronts(runs, HERE / "fronts.png")
    harness.publish(HERE, setup=describe(options, runs), **all_tables(runs))


if __name__ == "__main__":
    main()
