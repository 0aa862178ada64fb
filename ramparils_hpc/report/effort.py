"""Figures of the tuning run itself: its progress, and where its time went. One with nothing to show is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..records import CAPPED, CRASHED, SOLVED, STOPPED, UNSOLVED
from ..units import heading
from .reported import ReportedRun, comparable
from .style import GREY, QUICKEST, Drawn, colour, legend_of_runs, new_figure, score_axis, short

MEASURED_SHARE = 0.5  # of the fixed runs; a score that rests on fewer is drawn as an estimate


def trajectory(reported: Sequence[ReportedRun]) -> Drawn | None:
    figure, sizes = new_figure(), set()
    axes, scenario = figure.subplots(), reported[0].problem.scenario
    for index, tuned in comparable(reported):
        rows = tuned.frames.trajectory
        for repeat, own in rows[rows.config_id.isin(tuned.standings)].groupby("repeat"):
            _, scores, runs, of = np.array([tuned.standings[name] for name in own.config_id]).T
            scores, times = np.maximum(scores, QUICKEST) if tuned.is_ratio else scores, own.elapsed.to_numpy()
            line = [*times, max(times[-1], tuned.now.elapsed)], [*scores, scores[-1]]
            axes.step(*line, where="post", color=colour(index), lw=1.2, label=None if repeat else short(tuned.name))
            faces = np.where(runs >= MEASURED_SHARE * of, colour(index), "white")
            axes.scatter(times, scores, 16, faces, edgecolors=colour(index), linewidths=1, zorder=3, clip_on=False)
            sizes.add(int(of[0]))
    if not axes.lines:
        return None
    name = scenario.objective_name
    score_axis(axes, "y", name)
    axes.set(xlabel="Tuning time (s)", ylabel=heading(name) + " (s)" * reported[0].is_ratio, xlim=(0, None))
    legend_of_runs(axes, reported)
    caption = (
        f"Each incumbent on one fixed set: the winner's {' or '.join(map(str, sorted(sizes)))} training runs. "
        f"{'Higher' if scenario.higher_is_better else 'Lower'} is better. A hollow point has done under half of them, "
        "and is estimated from how it compares with the winner on those."
    )
    return Drawn(figure, "Score against time", caption)


def slots(reported: Sequence[ReportedRun]) -> Drawn | None:
    figure = new_figure(2.4)
    axes = figure.subplots()
    for index, tuned in enumerate(reported):
        runs = tuned.tuning_runs
        if len(runs) and (end := runs.elapsed.max()) > 0:
            edges = np.linspace(0, end, 41)
            # The slot time used up to each edge: every run adds to it from its start, and stops adding at its end.
            used = _area(np.maximum(runs.elapsed - runs.wall_time, 0), edges) - _area(runs.elapsed, edges)
            axes.stairs(
                np.diff(used) / np.diff(edges), edges, baseline=None, color=colour(index), label=short(tuned.name)
            )
            axes.axhline(tuned.problem.scenario.slots, color=GREY, linestyle=":", linewidth=0.8)
    if not axes.lines:
        return None
    axes.set(xlabel="Tuning time (s)", ylabel="Slots busy", ylim=(0, 1.1 * axes.get_ylim()[1]), xlim=(0, None))
    legend_of_runs(axes, reported)
    return Drawn(figure, "Slots busy", "The dotted line is the number asked for.")


def _area(moments: Any, edges: Any) -> Any:
    moments = np.sort(moments)
    before = np.searchsorted(moments, edges)
    return before * edges - np.concatenate([[0], np.cumsum(moments)])[before]


def solver_time(reported: Sequence[ReportedRun]) -> Drawn | None:
    totals = {
        f"{short(tuned.name, 20)}: " * (len(reported) > 1) + str(purpose): own.groupby("outcome").wall_time.sum()
        for tuned in reported
        for purpose, own in tuned.frames.runs[["purpose", "outcome", "wall_time"]].groupby("purpose", sort=False)
    }
    if not totals:
        return None
    figure = new_figure(1.3 + 0.3 * len(totals))
    axes, left = figure.subplots(), np.zeros(len(totals))
    for outcome, shade in {SOLVED: 0, STOPPED: 2, CAPPED: 5, UNSOLVED: 4, CRASHED: 1}.items():
        widths = np.array([total.get(outcome, 0.0) for total in totals.values()])
        axes.barh(list(totals), widths, 0.6, left, color=colour(shade), label=outcome if widths.any() else None)
        left += widths
    axes.invert_yaxis()
    axes.set(xlabel="Slot time (s)", xlim=(0, 1.05 * left.max() or 1))
    if left.any():
        figure.legend(loc="outside upper center", ncols=4)
    return Drawn(figure, "Where the solver time went", "By purpose and outcome. “confirm” is the final race.")
