"""What the report's figures have in common. Each is sized for one column of a paper."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "svg.hashsalt": "report",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
GREY, QUICKEST = "#777777", 1e-3
PERCENT = FuncFormatter(lambda share, _: f"{round(100 * share, 9) + 0.0:g}%".replace("-", "\N{MINUS SIGN}"))


class Drawn(NamedTuple):
    figure: Figure
    title: str
    caption: str


def new_figure(height: float = 3.0) -> Figure:
    return Figure(figsize=(4.2, height), layout="constrained")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def short(text: str, length: int = 34) -> str:
    return text if len(text) <= length else "…" + text[1 - length :]


def log_axis(axes: Axes, which: str) -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis, (low, high) = (axes.xaxis, axes.get_xlim()) if which == "x" else (axes.yaxis, axes.get_ylim())
    axis.set_major_locator(
        MaxNLocator(5) if high < 5 * low else LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    )
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def score_axis(axes: Axes, which: str, objective: str) -> None:
    """Gives the axis the scale that suits scores of that name."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if objective.endswith("runtime"):
        log_axis(axes, which)
    elif "gap" in objective:
        axis.set_major_formatter(PERCENT)
    elif objective == "solved count":
        axis.set_major_locator(MaxNLocator(integer=True))


def legend_of_runs(axes: Axes, reported: Sequence[object]) -> None:
    if len(reported) > 1:
        axes.legend()
