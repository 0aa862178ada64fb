"""Figures of what the run has learnt of the parameters. One with nothing to show is None."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..analysis.effects import Effect
from ..space.parameter import Parameter
from ..units import heading
from .reported import ReportedRun
from .style import GREY, PERCENT, QUICKEST, Drawn, colour, log_axis, new_figure, score_axis, short

BARS, PAIRS, PANELS, LEAST_SHARE = 12, 4, 6, 0.001
LABELLED_VALUES = 12


def _first_that_has_learnt(reported: Sequence[ReportedRun]) -> tuple[ReportedRun | None, str]:
    tuned = next((tuned for tuned in reported if any(tuned.learnt.importance.values())), None)
    return tuned, f" From {tuned.name}." if tuned and len(reported) > 1 else ""


def importance(reported: Sequence[ReportedRun]) -> Drawn | None:
    tuned, source = _first_that_has_learnt(reported)
    if not tuned:
        return None
    singles = list(tuned.learnt.importance.items())[:BARS]
    pairs = list(tuned.learnt.interactions.items())[:PAIRS]
    labels = [short(name) for name, _ in singles] + [
        " \N{MULTIPLICATION SIGN} ".join(short(n, 18) for n in p) for p, _ in pairs
    ]
    figure = new_figure(0.8 + 0.2 * len(labels))
    axes, shares = figure.subplots(), [share for _, share in (*singles, *pairs)]
    bars = axes.barh(range(len(labels)), shares, 0.7, color=[colour(0)] * len(singles) + [colour(1)] * len(pairs))
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize=7)
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set(xlabel="Share of the variance", xlim=(0, 1.18 * max(shares)), ylim=(len(labels) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PERCENT)
    interactions = "Orange bars are the strongest interactions." if pairs else "No two parameters clearly interact."
    caption = "By the model, around the default and the winner, with doubtful effects left out."
    return Drawn(figure, "Which parameters matter", f"{caption} {interactions}{source}")


def effects(reported: Sequence[ReportedRun]) -> Drawn | None:
    tuned, source = _first_that_has_learnt(reported)
    if not tuned:
        return None
    scenario = tuned.problem.scenario
    names = [name for name, share in tuned.learnt.importance.items() if share >= LEAST_SHARE][:PANELS]
    columns, is_runtime = min(2, len(names)), scenario.run_obj == "runtime"
    rows = -(-len(names) // columns)
    figure = new_figure(0.5 + 1.45 * rows)
    for place, name in enumerate(names, 1):
        own = [row for row in tuned.learnt.effects if row.parameter == name and not np.isnan(row.effect)]
        axes = figure.add_subplot(rows, columns, place)
        _draw_effects(axes, tuned.problem.space.parameters[name], own, tuned.winner.values[name], is_runtime=is_runtime)
    what = "area" if scenario.overall_obj == "area" else "quality"
    figure.supylabel("Runtime, as a multiple" if is_runtime else f"Change in {what}", size=9)
    caption = (
        "What each value does in place of the default's, with all else as in the winner, and its 95% interval. "
        f"{'Higher' if scenario.maximize and what == 'quality' else 'Lower'} is better, and orange marks the winner."
    )
    return Drawn(figure, "The effect of each value", caption + source)


def _draw_effects(axes: Axes, parameter: Parameter, rows: list[Effect], best: str, *, is_runtime: bool) -> None:
    middle, low, high = np.array([(row.effect, row.low, row.high) for row in rows]).T + is_runtime
    if parameter.span and len(rows) > LABELLED_VALUES / 2:
        x = np.array([float(row.value) for row in rows])
        axes.fill_between(x, low, high, color=colour(0), alpha=0.2, linewidth=0)
        axes.plot(x, middle, color=colour(0), linewidth=1.2)
        axes.plot(float(best), np.interp(float(best), x, middle), "o", color=colour(1), markersize=4, zorder=3)
        if parameter.span.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xticks([], minor=True)
    else:
        labels, step = [short(row.value, 10) for row in rows], -(-len(rows) // LABELLED_VALUES)
        shades = [colour(row.value == best) for row in rows]
        axes.vlines(range(len(rows)), low, high, colors=shades, linewidth=1)
        axes.scatter(range(len(rows)), middle, 14, shades, zorder=3)
        is_crowded = len(rows) * max(map(len, labels)) > 22
        slant = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(0, len(rows), step), labels[::step], **slant)  # type: ignore[arg-type]
        axes.set_xlim(-0.6, len(rows) - 0.4)
    axes.axhline(is_runtime, color=GREY, linewidth=0.6, zorder=0)
    if is_runtime:
        log_axis(axes, "y")
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_formatter(PERCENT)
    axes.set_title(short(parameter.name, 26), size=8.5)
    axes.tick_params(labelsize=7)


def ablation(reported: Sequence[ReportedRun]) -> Drawn | None:
    tuned = next((tuned for tuned in reported if tuned.ablation and tuned.ablation.walk.path), None)
    if not (tuned and (result := tuned.ablation)):
        return None
    path, objective = result.walk.path[:15], tuned.problem.scenario.objective_name
    labels = ["default", *(short(result.name(change.values, 2).replace("->", "→"), 40) for change in path)]
    figure = new_figure(0.9 + 0.2 * len(labels))
    axes, scores = figure.subplots(), [result.walk.start_score, *(change.score for change in path)]
    shown = np.maximum(scores, QUICKEST) if tuned.is_ratio else scores
    axes.plot(shown, range(len(scores)), "o-", color=colour(reported.index(tuned)), markersize=4)
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.invert_yaxis()
    axes.grid(axis="y", linewidth=0.3)
    axes.set_xlabel(heading(objective) + " (s)" * tuned.is_ratio)
    score_axis(axes, "x", objective)
    return Drawn(figure, "Ablation", "From the default to the winner, the best remaining change first.")
