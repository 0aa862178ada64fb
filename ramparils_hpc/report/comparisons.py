"""Figures that compare the winner with the default, run by run. One with nothing to show is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from ..analysis.intervals import Floats
from ..analysis.paired import Paired
from ..history.references import Gap
from ..target import curve
from .reported import ReportedRun, comparable
from .style import GREY, PERCENT, QUICKEST, Drawn, colour, legend_of_runs, log_axis, new_figure, short

BEYOND = 1.6  # timeouts are drawn at this multiple of the cutoff
TIMES = 120  # at which the gap is drawn


def _paired(reported: Sequence[ReportedRun], *, quality: bool) -> list[tuple[int, ReportedRun, Paired]]:
    found = (
        (index, tuned, tuned.paired) for index, tuned in (comparable(reported) if quality else enumerate(reported))
    )
    return [(index, tuned, own) for index, tuned, own in found if own and own.objective.quality == quality]


def _data(reported: Sequence[ReportedRun]) -> str:
    if all(tuned.verdict for tuned in reported):
        return "Held-out instances."
    return "Without a test, these are the training runs that both have finished."


def scatter(reported: Sequence[ReportedRun]) -> Drawn | None:
    if not (shown := _paired(reported, quality=False)):
        return None
    figure, cutoff = new_figure(3.9), max(tuned.problem.scenario.cutoff_time for _, tuned, _ in shown)
    axes, low, high, failures = figure.subplots(), np.inf, 0.0, np.zeros(3, dtype=int)
    for index, tuned, own in shown:
        times, both = np.where(own.solved, np.maximum(own.costs, QUICKEST), BEYOND * cutoff), own.solved.all(0)
        style: dict[str, Any] = {"color": colour(index), "alpha": 0.7, "rasterized": times.size > 4000, "zorder": 3}
        axes.scatter(times[0, both], times[1, both], s=14, linewidths=0, label=short(tuned.name), **style)
        axes.scatter(times[0, ~both], times[1, ~both], s=20, linewidths=1, marker="x", **style)
        low, high = min(low, times.min()), max(high, times.max())
        failures += np.bincount((own.solved[0] + 2 * own.solved[1]).astype(int), minlength=4)[:3]
    ends = low / 1.4, high * 1.3
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    axes.plot(ends, [end / 10 for end in ends], ":", color=GREY, linewidth=0.8)
    axes.set(xlim=ends, ylim=ends, xlabel="Default: runtime (s)", ylabel="Tuned: runtime (s)", box_aspect=1)
    caption = "Below the line, tuning helped; the dotted line is ten times faster."
    for which, axis, band in (("x", axes.xaxis, axes.axvspan), ("y", axes.yaxis, axes.axhspan)):
        log_axis(axes, which)
        if failures.any():
            band(cutoff, ends[1], color="#eeeeee", linewidth=0, zorder=0)
            ticks = [tick for tick in axis.get_majorticklocs() if ends[0] <= tick < cutoff * (ends[0] / cutoff) ** 0.08]
            axis.set_ticks([*ticks, BEYOND * cutoff], [*(f"{tick:g}" for tick in ticks), "timeout"])
    if failures.any():
        caption += " Crosses mark failures: {2} of the default alone, {1} of the tuned alone, and {0} of both."
        caption = caption.format(*failures)
    legend_of_runs(axes, reported)
    return Drawn(figure, "Default against tuned", f"{caption} {_data(reported)}")


def cactus(reported: Sequence[ReportedRun]) -> Drawn | None:
    figure = new_figure()
    axes = figure.subplots()
    for index, tuned, own in _paired(reported, quality=False):
        labels = ("default", "tuned") if len(reported) == 1 else (None, short(tuned.name))
        for costs, solved, label, line in zip(own.costs, own.solved, labels, ("--", "-"), strict=True):
            if (times := np.sort(np.maximum(costs[solved > 0], QUICKEST))).size:
                shade, marker = GREY if label == "default" else colour(index), "." * (times.size < 30)
                name = label and f"{label}: {times.size} of {costs.size}"
                axes.plot(np.arange(1, times.size + 1), times, line, marker=marker, color=shade, label=name)
    if not axes.lines:
        return None
    axes.set(xlabel="Runs solved", ylabel="Runtime (s)", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    log_axis(axes, "y")
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    caption = "How many runs each solves within a time limit. Dashed is the default."
    return Drawn(figure, "Cactus plot", f"{caption} {_data(reported)}")


def _relative_changes(own: Paired) -> Floats:
    """By instance, in the user's sign, and relative to the default's quality unless that is near zero."""
    qualities = own.by_instance(own.qualities, own.both_solved)
    return np.array([Gap.among([after], before)(after) for before, after in qualities.T.tolist()])


def qualities(reported: Sequence[ReportedRun]) -> Drawn | None:
    figure, scenario = new_figure(), reported[0].problem.scenario
    axes, sign = figure.subplots(), -1 if scenario.maximize else 1
    for index, tuned, own in _paired(reported, quality=True):
        changes = np.sort(_relative_changes(own))[::sign]
        places = np.arange(1, changes.size + 1)
        if changes.size:
            axes.plot(places, changes, "o", color=colour(index), markersize=3.5, label=short(tuned.name))
            axes.vlines(places[:200], 0, changes[:200], color=colour(index), linewidth=0.6 * (changes.size <= 200))
    if not axes.lines:
        return None
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="Instances, from most to least improved", ylabel="Tuned quality, relative to the default's")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PERCENT)
    legend_of_runs(axes, reported)
    caption = f"{'Above' if scenario.maximize else 'Below'} the line, tuning helped. Each instance is on its own scale."
    return Drawn(figure, "Default against tuned", f"{caption} {_data(reported)}")


def anytime(reported: Sequence[ReportedRun]) -> Drawn | None:
    figure = new_figure()
    axes = figure.subplots()
    for index, tuned, own in _paired(reported, quality=True):
        curves = [[curve.from_numbers(run.numbers) for run in side] for side in own.runs]
        if not (moments := [time for side in curves for points in side for time, _ in points]):
            continue
        end = tuned.problem.scenario.cutoff_time if tuned.problem.scenario.has_cutoff else max(moments) + QUICKEST
        times = np.geomspace(min(max(float(np.quantile(moments, 0.05)), end / 1000), end / 10), end, TIMES)
        labels = ("default", "tuned") if len(reported) == 1 else (None, short(tuned.name))
        for gaps, label, line in zip(_mean_gaps(tuned, own, curves, times), labels, ("--", "-"), strict=True):
            shade = GREY if label == "default" else colour(index)
            axes.plot(times, np.where(gaps > 0, gaps, np.nan), line, color=shade, label=label)
    if not axes.lines:
        return None
    axes.set(xlabel="Runtime (s)", ylabel="Mean gap to the best quality")
    for which in "xy":
        log_axis(axes, which)
    axes.yaxis.set_major_formatter(PERCENT)
    axes.legend()
    caption = "Dashed is the default. A run counts with a gap of 100% until its first solution. A line ends at 0."
    return Drawn(figure, "Gap against time", f"{caption} {_data(reported)}")


def _mean_gaps(tuned: ReportedRun, own: Paired, curves: list[list[curve.Curve]], times: Floats) -> Floats:
    sign, best_known, finals = own.objective.sign, tuned.problem.best_known, dict[str, list[float]]()
    for name, both in zip(own.instances, (sign * own.qualities.T).tolist(), strict=True):
        finals.setdefault(name, []).extend(quality for quality in both if np.isfinite(quality))
    totals = np.zeros((2, len(times)))
    for total, side in zip(totals, curves, strict=True):
        for name, points in zip(own.instances, side, strict=True):
            gap = Gap.among(finals[name], sign * best_known[name] if name in best_known else None)
            heights = np.array([1.0, *(min(1.0, gap(sign * quality)) for _, quality in points)])
            total += heights[np.searchsorted([time for time, _ in points], times, "right")]
    return totals / len(own.instances)
