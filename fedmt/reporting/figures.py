"""The reports' figures, as SVG suitable for publication."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

from platformdirs import user_config_path

from fedmt.core.filesystem import get_cache_directory

# Otherwise matplotlib creates a configuration directory in the user's home directory.
if not user_config_path("matplotlib").exists():
    os.environ.setdefault("MPLCONFIGDIR", str(get_cache_directory("matplotlib")))

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from fedmt.storage.schemas import Metrics

# Okabe and Ito's palette, which color-blind readers can distinguish.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser has fonts for more scripts than matplotlib
    "svg.hashsalt": "fedmt",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
_MAX_PLOTTED_CLIENTS = 14

# The x values of a line, and its y values for each seed.
type Series = tuple[Sequence[float], Sequence[Sequence[float]]]


@dataclass(frozen=True)
class SvgFigure:
    title: str
    svg: bytes

    @property
    def data_url(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def plot_lines(
    title: str, series: Mapping[str, Series], x_label: str, y_label: str, is_sweep: bool = False
) -> SvgFigure:
    """Plots each series' mean over the seeds, with a band from the minimum to the maximum."""

    def draw_axes(axes: Axes) -> None:
        for (name, (x_values, y_by_seed)), style in zip(series.items(), _cycle_line_styles(), strict=False):
            marker = "o" if is_sweep or len(x_values) < 3 else ""
            axes.plot(x_values, np.mean(y_by_seed, 0), label=f" {name}", marker=marker, **style)
            if len(y_by_seed) > 1:
                axes.fill_between(
                    x_values,
                    np.min(y_by_seed, 0),
                    np.max(y_by_seed, 0),
                    color=style["color"],
                    alpha=0.15,
                    lw=0,
                )
        if is_sweep:
            ticks = sorted({x for x_values, _ in series.values() for x in x_values})
            if ticks[0] > 0 and ticks[-1] >= 8 * ticks[0]:
                axes.set_xscale("log")
            axes.set_xticks(ticks)
            axes.minorticks_off()
        else:
            axes.set(xlim=0, ylim=0)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.set(xlabel=x_label, ylabel=y_label)
        if len(series) > 1:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return _render_svg(title, draw_axes)


def plot_aggregation_weights(title: str, metrics_by_seed: Sequence[Sequence[Metrics]]) -> SvgFigure:
    mean_weights = {
        name: np.mean([row.weights.get(name, 0) for rows in metrics_by_seed for row in rows])
        for name in metrics_by_seed[0][-1].weights
    }
    top_clients = sorted(sorted(mean_weights, key=lambda name: -mean_weights[name])[:_MAX_PLOTTED_CLIENTS])
    series = {
        name: build_series(metrics_by_seed, "batches", lambda row, name=name: row.weights.get(name, 0))  # type: ignore[misc]
        for name in top_clients
    }
    return plot_lines(title, series, "batches", "weight")


def build_series(
    metrics_by_seed: Sequence[Sequence[Metrics]], x_field: str, get_y_value: Callable[[Metrics], float]
) -> Series:
    """Seeds are validated at slightly different x values, so all are interpolated at those of the first."""
    x_values = [getattr(row, x_field) for row in metrics_by_seed[0]]
    return x_values, [
        np.interp(x_values, [getattr(row, x_field) for row in rows], list(map(get_y_value, rows))).tolist()
        for rows in metrics_by_seed
    ]


def plot_optuna_trials(losses_by_round: Mapping[int, Sequence[float]]) -> SvgFigure:
    """Plots each trial's loss minus the minimum of its round. The first trial has equal weights."""

    def draw_axes(axes: Axes) -> None:
        for index, (round_number, losses) in enumerate(losses_by_round.items()):
            excess_losses, has_label = np.array(losses) - min(losses), index == 0
            axes.plot(
                [round_number] * len(losses),
                excess_losses,
                ".",
                color=_COLORS[0],
                alpha=0.5,
                label="a trial" * has_label,
            )
            axes.plot(
                round_number, excess_losses[0], "x", color=_COLORS[1], label="equal weights" * has_label
            )
        axes.set(xlabel="round", ylabel="validation loss above the round's best")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return _render_svg("Optuna's trials", draw_axes)


def _cycle_line_styles() -> Iterator[dict[str, Any]]:
    return cycle({"color": color, "linestyle": dash} for dash, color in product(("-", "--", ":"), _COLORS))


def _render_svg(title: str, draw_axes: Callable[[Axes], None]) -> SvgFigure:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, buffer = Figure(figsize=(7, 3.2)), io.BytesIO()
        draw_axes(figure.subplots())
        figure.savefig(buffer, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None})
    return SvgFigure(title, buffer.getvalue())
