"""`test` and `ablate`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..analysis.ablation import AblationResult
from ..analysis.states import last_states
from ..display import wording
from ..errors import InputError, TuningError
from ..scenario.named import read_named
from ..session import evaluations
from ..session.intake import Resume
from ..session.session import drive
from ..space.model import Config
from ..store.checkpoint import read_runs
from ..store.directory import RunDirectory
from ..units import heading, scores
lazy from ..analysis.paired import Finished  # NumPy is slow to import
lazy from ..analysis.verdict import Verdict, compare

_STOPPED = "It was stopped before its end. Run it again to go on."
_CLAIMS = {"gain": "better", "typical gain": "better typically", "loss": "worse", "unclear": "not clearly different"}


def test(path: Path, overrides: Sequence[str], instances: Path | None, files: Sequence[Path], *, as_json: bool) -> str:
    other = (f"test_instance_file={instances.absolute()}", "test_instance_seed_file=") if instances else ()
    directory, intake = RunDirectory(path), Resume((*overrides, *other))
    try:
        problem = intake.preview(directory)
    except InputError as error:
        if other and other[0] in str(error.args[0]):
            raise InputError("--instances", error.args[1]) from None
        raise
    if not problem.test.names:
        raise InputError(path, "this run has no test_instance_file. Name held-out instances: --instances FILE")
    named = read_named(files, problem.space, "--config")
    verdict = drive(directory, intake, lambda driver: evaluations.held_out_test(driver, named.values())).test
    if verdict is None:
        raise TuningError(_STOPPED)
    rivals = _against_winner(directory, named) if named else []
    if not as_json:
        return wording.aligned(verdict.rows()) + (f"\n\n{wording.aligned(_table(rivals))}" if rivals else "")
    facts = _as_data(verdict) | ({"configs": {name: _as_data(own) for name, own in rivals[1:]}} if rivals else {})
    return _strict(json.dumps(facts))


def _as_data(verdict: Verdict) -> dict[str, Any]:
    return asdict(verdict) | {"verdict": verdict.headline()}


def _against_winner(directory: RunDirectory, named: Mapping[str, Config]) -> list[tuple[str, Verdict]]:
    """Compares the winner with the default and with each named configuration, all on one scale."""
    problem = directory.problem()
    states, rivals = last_states(problem, directory.path)[1], [("default", problem.start), *named.items()]
    winner = states[0].incumbent if states else problem.start
    ids = {winner.id, *(config.id for _, config in rivals)}
    finished = Finished(problem, ids, read_runs(directory.path, ids))
    verdicts = [(name, own) for name, config in rivals if (own := compare(problem, finished, config, winner, 0.0))]
    if len(verdicts) < len(rivals):
        raise TuningError(_STOPPED)
    return verdicts


def _table(rivals: list[tuple[str, Verdict]]) -> list[tuple[str, ...]]:
    first = rivals[0][1]
    shown = scores(first.objective, first.scores[1], *(own.scores[0] for _, own in rivals), digits=4)
    rows = [
        ("Configuration", "Solved", heading(first.objective), "The tuned one is", "By"),
        ("tuned", f"{first.solved[1]} of {first.runs}", shown[0], "", ""),
    ]
    for (name, own), score in zip(rivals, shown[1:], strict=True):
        claim = "in dispute" if own.disagreements else _CLAIMS[own.claim] if own.changed else "the same"
        rows.append((name, f"{own.solved[0]} of {own.runs}", score, claim, own.figure() * own.changed))
    return list(rows)


def run_ablation(path: Path, overrides: Sequence[str], runs: int, max_runs: int, *, embedded: bool) -> AblationResult:
    done: list[AblationResult] = []
    directory = RunDirectory(path)
    drive(
        directory, Resume(overrides), lambda d: evaluations.ablation(d, runs, max_runs, done.append), embedded=embedded
    )
    if not done:
        raise TuningError(_STOPPED)
    return done[-1]


def ablate(path: Path, overrides: Sequence[str], runs: int, max_runs: int, *, as_json: bool) -> str:
    ablation = run_ablation(path, overrides, runs, max_runs, embedded=False)
    if as_json:
        return _strict(ablation.to_json())
    if not ablation.walk.path:
        return "\n".join(["The winner is the default, so there is no change to rank.", *ablation.dead_line()])
    return "\n".join([wording.aligned(ablation.ranking()), "", *ablation.remarks()])


def _strict(text: str) -> str:
    """The JSON text with null in place of NaN, which strict JSON does not have."""
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)
