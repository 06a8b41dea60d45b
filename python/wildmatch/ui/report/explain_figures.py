"""The pictures of `wildmatch explain`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wildmatch.evaluation.explanations import Pair
from wildmatch.io.plots import save_figure

_MOST_LINES, _GAP = 60, 16
_COLOURED = 18


def plot_pair(pair: Pair, names: Sequence[str], path: Path) -> None:
    left, right = pair.pictures
    shift = left.shape[1] + _GAP
    canvas = np.full((max(len(left), len(right)), shift + right.shape[1], 3), 255, np.uint8)
    canvas[: len(left), : left.shape[1]], canvas[: len(right), shift:] = left, right
    best = np.argsort(pair.strength)[-_MOST_LINES:]
    lines = np.stack([pair.here[best], pair.there[best] + [shift, 0]], axis=1)
    opacity = np.sqrt(pair.strength[best] / pair.strength.max(initial=1e-12))
    colours = np.column_stack([np.tile([0.1, 0.95, 1], (len(best), 1)), opacity])

    figure = Figure(figsize=(11, 0.7 + 11 * len(canvas) / canvas.shape[1]), layout="constrained")
    axes = figure.subplots()
    axes.imshow(canvas)
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=1), autolim=False)
    for ends in lines.swapaxes(0, 1):
        axes.scatter(*ends.T, 60, facecolors="none", edgecolors=colours)
    for name, side in zip(names, ("left", "right"), strict=True):
        axes.set_title(_short(name), loc=side, parse_math=False)
    axes.set_axis_off()
    figure.supxlabel(
        f"The strongest {len(best)} of {len(pair.strength)} matches; brighter is stronger"
    )
    save_figure(figure, path)


def plot_heat_maps(
    names: Sequence[str],
    pictures: Sequence[np.ndarray],
    maps: Mapping[str, Sequence[np.ndarray]],
    path: Path,
) -> None:
    """A row per photo, and a column per backbone."""
    figure = Figure(figsize=(3.6 * (1 + len(maps)), 0.8 + 3.3 * len(names)), layout="constrained")
    for row, panels in enumerate(figure.subplots(len(names), 1 + len(maps), squeeze=False)):
        panels[0].imshow(pictures[row])
        for axes, heat in zip(panels[1:], maps.values(), strict=True):
            axes.imshow(pictures[row].mean(axis=2), cmap="gray")
            axes.imshow(heat[row], cmap="inferno", alpha=0.6)
        for axes, title in zip(panels, [names[row], *maps], strict=True):
            axes.set_title(_short(title), parse_math=False, fontsize="medium")
            axes.set_axis_off()
    figure.supxlabel("Brighter places count for more", fontsize="medium")
    save_figure(figure, path)


def plot_layout(table: pd.DataFrame, backbone: str, path: Path) -> None:
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes, names = figure.subplots(), table["identity"]
    most_seen = names[names != ""].value_counts().index[:_COLOURED]
    rest = table[~names.isin(most_seen)]
    colours = np.delete(colormaps["tab20"].colors, [14, 15], axis=0)  # Not its greys.
    grey = axes.scatter(rest["x"], rest["y"], 8, "0.8")
    dots = [
        axes.scatter(*table.loc[names == name, ["x", "y"]].to_numpy().T, 22, color=colour)
        for name, colour in zip(most_seen, colours, strict=False)
    ]
    shown = slice(len(dots) + bool(len(rest)))
    labels = [*map(_short, most_seen), "All others"]
    legend = figure.legend([*dots, grey][shown], labels[shown], loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xticks=[], yticks=[])
    axes.set_title(f"UMAP of {_short(backbone)}. Near photos look alike to it.", parse_math=False)
    save_figure(figure, path)


def _short(name: str) -> str:
    return name if len(name) <= 40 else f"...{name[-37:]}"
