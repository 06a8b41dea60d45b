"""Plots, drawn without a screen."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from wildmatch.storage import writing

DRAWN_BY_US = "drawn by wildmatch"
_SWEEP_PANELS = {
    "top1": "Top-1 accuracy (%)",
    "balanced_top1": "Balanced top-1 (%)",
    "candidate_recall": "Candidate recall (%)",
    "seconds": "Shortlist and scoring (s)",
}


def plot_sweep(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    budgets = sorted(set(table["k"]))
    for axes, (name, label) in zip(figure.subplots(2, 2).flat, _SWEEP_PANELS.items(), strict=True):
        for preset, rows in table.groupby("preset", sort=False):
            if name == "seconds":
                axes.plot(rows["k"], rows[name], "o-", label=preset)
            else:
                axes.plot(rows["k"], 100 * rows[name], "o-", label=preset)
                low, high = (100 * rows[f"{name}_{end}"] for end in ("low", "high"))
                axes.fill_between(rows["k"], low, high, alpha=0.15)
        axes.set(xscale="log", xlabel="Candidates per query, k", ylabel=label, ylim=(0, None))
        axes.set_xticks(budgets, map(str, budgets))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend(title="Preset")
    figure.suptitle("Bands are 95% intervals, resampled over individuals", fontsize="medium")
    save_figure(figure, path)


def plot_losses(losses: Sequence[float], steps_per_round: Sequence[int], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(losses, alpha=0.3, linewidth=0.6, label="Each step")
    axes.plot(pd.Series(losses).rolling(50, 1, center=True).mean(), "C0", label="Mean of 50")
    for index, step in enumerate(accumulate(steps_per_round[:-1])):
        label = None if index else "Mined again: harder pairs raise the loss"
        axes.axvline(step, color="grey", linestyle=":", label=label)
    axes.set(xlabel="Step", ylabel="Loss")
    axes.legend()
    save_figure(figure, path)


def plot_reliability(curves: Mapping[str, Sequence[Mapping[str, float]]], path: Path) -> None:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for label, bins in curves.items():
        table = pd.DataFrame(bins)
        axes.plot(table["probability"], table["top1"], label=label)
        axes.scatter(
            table["probability"], table["top1"], 400 * table["queries"] / table["queries"].sum()
        )
    axes.set(xlabel="Stated probability", ylabel="Share that is right", aspect=1)
    axes.set_title("A dot's area is its share of the queries", fontsize="medium")
    axes.legend()
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    with writing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110, metadata={"Software": DRAWN_BY_US})
