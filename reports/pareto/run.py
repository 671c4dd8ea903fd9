"""The CGQR paper's study: the calibration and sharpness fronts of six objectives, and our own."""

import argparse
from pathlib import Path

import pandas as pd
import torch

from calibqr.models.control import Control
from calibqr.models.objectives import OBJECTIVES
from reports import datasets, harness
from reports.pareto.figure import draw_fronts
from reports.pareto.tables import DEFAULT, Runs, all_tables, front_scores
from reports.pareto.trial import trial

HERE = Path(__file__).parent
SETS = ["yacht", "boston", "energy", "concrete", "wine"]


def read_arguments() -> argparse.Namespace:
    """Return the options; their defaults are the study as committed."""
    parser = harness.parser(__doc__)
    parser.add_argument("--depth", type=int, default=3, help="linear layers: the hidden ones and 1")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def run_key(control: Control, name: str, seed: int, objective: str) -> str:
    """Return the name under which a run of the paper's network is kept."""
    return f"{control.depth}x{control.width}-{control.epochs}-{name}-{seed}-{objective}"


def paper_runs(frames: dict[str, pd.DataFrame], options: argparse.Namespace) -> Runs:
    """Run the six objectives seed by seed, so that an interrupted study has whole seeds."""
    control = Control.paper(depth=options.depth, width=options.width, epochs=options.epochs)
    runs = {}
    for seed in range(options.seeds):
        for name, frame in frames.items():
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
        f"Networks with {options.depth - 1} hidden layers of {options.width} units, "
        f"{options.seeds} seeds and {options.epochs:,} epochs: "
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
