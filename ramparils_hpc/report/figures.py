"""The report's figures, each sized for one column of a paper. A figure with nothing to show is None."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from ..records import CAPPED, CRASHED, SOLVED, UNSOLVED
from .reported import ReportedRun

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "svg.hashsalt": "report",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
GREY, QUICKEST = "#777777", 1e-3


def _figure(height: float = 3.0) -> Figure:
    return Figure(figsize=(4.2, height), layout="constrained")


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _short(text: str, length: int = 34) -> str:
    return text if len(text) <= length else "…" + text[1 - length :]


def _log(axes: Axes, which: str) -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis, (low, high) = (axes.xaxis, axes.get_xlim()) if which == "x" else (axes.yaxis, axes.get_ylim())
    axis.set_major_locator(
        MaxNLocator(5) if high < 5 * low else LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    )
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(axes: Axes, reported: Sequence[ReportedRun]) -> None:
    if len(reported) > 1:
        axes.legend()


def trajectory(reported: Sequence[ReportedRun]) -> Figure | None:
    figure = _figure(3.6)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    for index, tuned in enumerate(reported):
        rows = tuned.frames.trajectory.dropna(subset="score")
        for repeat, own in rows.groupby("repeat"):
            style = {"color": _colour(index), "where": "post", "linewidth": 1.2}
            scores = own.score.clip(lower=QUICKEST) if tuned.is_runtime else own.score
            top.step(own.elapsed, scores, marker=".", label=None if repeat else _short(tuned.name), **style)
            bottom.step(own.elapsed, own.n_runs, **style)
    if not top.lines:
        return None
    scenario = reported[0].problem.scenario
    if all(tuned.is_runtime for tuned in reported):
        _log(top, "y")
    top.set_ylabel(f"Incumbent's {scenario.overall_obj} {scenario.run_obj}" + " (s)" * reported[0].is_runtime)
    bottom.set(xlabel="Tuning time (s)", ylabel="Runs", ylim=(0, None), xlim=(0, None))
    bottom.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    _legend(top, reported)
    return figure


def _costs(tuned: ReportedRun) -> Any:
    """The costs of the default and of the winner, as two rows. Runtimes are shown without their penalty."""
    costs = np.array(tuned.pairs())
    return np.clip(costs, QUICKEST, tuned.problem.scenario.cutoff_time) if tuned.is_runtime else costs


def scatter(reported: Sequence[ReportedRun]) -> Figure | None:
    costs = [_costs(tuned) for tuned in reported]
    shown = np.concatenate([own[np.isfinite(own)] for own in costs])
    if not shown.size:
        return None
    figure, runtime = _figure(3.6), all(tuned.is_runtime for tuned in reported)
    axes = figure.subplots()
    for index, (tuned, own) in enumerate(zip(reported, costs, strict=True)):
        axes.scatter(
            own[0],
            own[1],
            s=14,
            alpha=0.7,
            linewidths=0,
            color=_colour(index),
            label=_short(tuned.name),
            rasterized=own.size > 4000,
        )
    margin = 0.05 * (np.ptp(shown) or 1)
    ends = (shown.min() / 1.4, shown.max() * 1.4) if runtime else (shown.min() - margin, shown.max() + margin)
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    unit = "runtime (s)" if runtime else "quality"
    axes.set(xlim=ends, ylim=ends, xlabel=f"Default: {unit}", ylabel=f"Tuned: {unit}", box_aspect=1)
    if runtime:
        for which in "xy":
            _log(axes, which)
        axes.plot(ends, [end / 10 for end in ends], ":", color=GREY, linewidth=0.8)
    _legend(axes, reported)
    return figure


def cactus(reported: Sequence[ReportedRun]) -> Figure | None:
    figure = _figure()
    axes = figure.subplots()
    for index, tuned in enumerate(reported):
        labels = ("default", "tuned") if len(reported) == 1 else (None, _short(tuned.name))
        for own, label, line in zip(_costs(tuned), labels, ("--", "-"), strict=True):
            solved = np.sort(own[own < (tuned.problem.scenario.cutoff_time if tuned.is_runtime else np.inf)])
            if solved.size:
                colour = GREY if label == "default" else _colour(index)
                axes.plot(
                    np.arange(1, solved.size + 1),
                    solved,
                    line,
                    marker="." * (solved.size < 30),
                    color=colour,
                    label=label,
                )
    if not axes.lines:
        return None
    runtime = all(tuned.is_runtime for tuned in reported)
    axes.set(xlabel="Instances solved" if runtime else "Instances", ylabel="Runtime (s)" if runtime else "Quality")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if runtime:
        _log(axes, "y")
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    return figure


def ablation(reported: Sequence[ReportedRun]) -> Figure | None:
    tuned = next((tuned for tuned in reported if tuned.ablation and tuned.ablation.walk.path), None)
    if not (tuned and tuned.ablation):
        return None
    path = tuned.ablation.walk.path[:15]
    labels = ["default", *(_short("; ".join(map(" = ".join, change.values.items())), 40) for change in path)]
    figure = _figure(0.9 + 0.2 * len(labels))
    axes = figure.subplots()
    scores = [tuned.ablation.walk.start_score, *(change.score for change in path)]
    axes.plot(
        np.maximum(scores, QUICKEST) if tuned.is_runtime else scores,
        range(len(scores)),
        "o-",
        color=_colour(reported.index(tuned)),
        markersize=4,
    )
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.invert_yaxis()
    axes.grid(axis="y", linewidth=0.3)
    axes.set_xlabel("Score after each change")
    if tuned.is_runtime:
        _log(axes, "x")
    return figure


def slots(reported: Sequence[ReportedRun]) -> Figure | None:
    figure = _figure(2.4)
    axes = figure.subplots()
    for index, tuned in enumerate(reported):
        runs = tuned.tuning_runs
        if len(runs) and (end := runs.elapsed.max()) > 0:
            edges = np.linspace(0, end, 41)
            # The slot time used up to each edge: every run adds to it from its start, and stops adding at its end.
            used = _area(np.maximum(runs.elapsed - runs.wall_time, 0), edges) - _area(runs.elapsed, edges)
            axes.stairs(
                np.diff(used) / np.diff(edges), edges, baseline=None, color=_colour(index), label=_short(tuned.name)
            )
            axes.axhline(tuned.problem.scenario.slots, color=GREY, linestyle=":", linewidth=0.8)
    if not axes.lines:
        return None
    axes.set(xlabel="Tuning time (s)", ylabel="Slots busy", ylim=(0, 1.1 * axes.get_ylim()[1]), xlim=(0, None))
    _legend(axes, reported)
    return figure


def _area(moments: Any, edges: Any) -> Any:
    moments = np.sort(moments)
    before = np.searchsorted(moments, edges)
    return before * edges - np.concatenate([[0], np.cumsum(moments)])[before]


def solver_time(reported: Sequence[ReportedRun]) -> Figure | None:
    totals = {
        f"{_short(tuned.name, 20)}: " * (len(reported) > 1) + str(purpose): own.groupby("outcome").wall_time.sum()
        for tuned in reported
        for purpose, own in tuned.frames.runs[["purpose", "outcome", "wall_time"]].groupby("purpose", sort=False)
    }
    if not totals:
        return None
    figure = _figure(1.3 + 0.3 * len(totals))
    axes, left = figure.subplots(), np.zeros(len(totals))
    for outcome, colour in zip(
        (SOLVED, CAPPED, UNSOLVED, CRASHED), (COLOURS[0], COLOURS[5], COLOURS[4], COLOURS[1]), strict=True
    ):
        widths = np.array([total.get(outcome, 0.0) for total in totals.values()])
        axes.barh(list(totals), widths, 0.6, left, color=colour, label=outcome)
        left += widths
    axes.invert_yaxis()
    axes.set(xlabel="Slot time (s)", xlim=(0, 1.05 * left.max() or 1))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


FIGURES: list[tuple[Callable[[Sequence[ReportedRun]], Figure | None], str, str]] = [
    (trajectory, "Score against time", "Each score is on the number of training runs shown below it, so it can rise."),
    (scatter, "Default against tuned", "Below the line, tuning helped; the dotted line is ten times faster. {data}"),
    (cactus, "Cactus plot", "Dashed is the default. {data}"),
    (ablation, "Ablation", "From the default to the winner, the best remaining change first."),
    (slots, "Slots busy", "The dotted line is the number asked for."),
    (solver_time, "Where the solver time went", "By purpose and outcome. “confirm” is the final race."),
]
