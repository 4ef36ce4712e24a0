"""Evaluation plots. Class names are drawn literally, never parsed as math text."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.replay.metrics import ConfusionMatrix

_MAX_ANNOTATED_CLASSES = 20
_MAX_LABEL_LENGTH = 28
_TITLE_WIDTH = 56
_MARKERS = "osD^vPX"


def plot_confusion_matrix(confusion: ConfusionMatrix, title: str, path: Path) -> None:
    """Plot the matrix with each row in percent of its true class."""
    row_totals = confusion.counts.sum(axis=1, keepdims=True)
    fractions = confusion.counts / np.where(row_totals, row_totals, np.nan)
    axes = _draw_heat_map(fractions, confusion.classes)
    axes.set(xlabel="Predicted class (%)", ylabel="True class")
    _save_figure(axes, title, path)


def plot_accuracy_matrix(matrix: Float64Array, task_names: Sequence[str], title: str, path: Path) -> None:
    """Plot `matrix[i, j]`, the accuracy on task j after step i."""
    axes = _draw_heat_map(matrix, task_names)
    axes.set(xlabel="Accuracy on (%)", ylabel="After training")
    _save_figure(axes, title, path)


def plot_points(
    points: Mapping[str, tuple[float, float]], axis_labels: tuple[str, str], title: str, path: Path
) -> None:
    """Plot one (x, y) point per name."""
    plot_lines({name: ([x], [y]) for name, (x, y) in points.items()}, axis_labels, title, path)


def plot_lines(
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    axis_labels: tuple[str, str],
    title: str,
    path: Path,
) -> None:
    """Plot one (xs, ys) line per name."""
    axes = Figure(figsize=(8.5, 4.8), layout="constrained").add_subplot()
    for (name, (xs, ys)), marker in zip(lines.items(), cycle(_MARKERS), strict=False):
        axes.plot(xs, ys, "-" if len(xs) > 1 else "", marker=marker, markersize=7, alpha=0.85, label=name)
    axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    _save_figure(axes, title, path)


def _draw_heat_map(fractions: Float64Array, class_names: Sequence[str]) -> Axes:
    side_inches = min(16.0, 4.0 + 0.36 * len(class_names))
    axes = Figure(figsize=(side_inches + 1, side_inches), layout="constrained").add_subplot()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    tick_labels = [
        name if len(name) <= _MAX_LABEL_LENGTH else name[: _MAX_LABEL_LENGTH - 1] + "…"
        for name in class_names
    ]
    font_size = min(10, 700 / len(class_names))
    axes.set_xticks(
        range(len(class_names)), tick_labels, rotation=40, ha="right", parse_math=False, size=font_size
    )
    axes.set_yticks(range(len(class_names)), tick_labels, parse_math=False, size=font_size)
    if len(class_names) <= _MAX_ANNOTATED_CLASSES:
        for (row, column), fraction in np.ndenumerate(fractions):
            if fraction >= 0.005:
                color = "white" if fraction > 0.6 else "black"
                axes.text(column, row, f"{100 * fraction:.0f}", ha="center", va="center", color=color, size=9)
    return axes


def _save_figure(axes: Axes, title: str, path: Path) -> None:
    axes.set_title(textwrap.fill(title, _TITLE_WIDTH), parse_math=False, size=11)
    figure = axes.get_figure(root=True)
    if figure is not None:
        figure.savefig(path, dpi=120)
