"""`test` and `ablate`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..analysis.ablation import AblationResult
from ..display import wording
from ..errors import InputError, TuningError
from ..session import evaluations
from ..session.intake import Resume
from ..session.session import drive
from ..store.directory import RunDirectory

_STOPPED = "It was stopped before its end. Run it again to go on."


def test(path: Path, overrides: Sequence[str], instances: Path | None, *, as_json: bool) -> str:
    other = (f"test_instance_file={instances.absolute()}", "test_instance_seed_file=") if instances else ()
    directory, intake = RunDirectory(path), Resume((*overrides, *other))
    try:
        held_out = intake.preview(directory).test
    except InputError as error:
        if other and other[0] in str(error.args[0]):
            raise InputError("--instances", error.args[1]) from None
        raise
    if not held_out.names:
        raise InputError(path, "this run has no test_instance_file. Name held-out instances: --instances FILE")
    verdict = drive(directory, intake, evaluations.held_out_test).test
    if verdict is None:
        raise TuningError(_STOPPED)
    if not as_json:
        return wording.aligned(verdict.rows())
    return _strict(json.dumps(asdict(verdict) | {"verdict": verdict.headline()}))


def ablate(path: Path, overrides: Sequence[str], runs: int, *, as_json: bool) -> str:
    result = drive(RunDirectory(path), Resume(overrides), lambda driver: evaluations.ablation(driver, runs))
    ablation = AblationResult.read(path)
    if ablation is None or ablation.winner != result.config_id:
        raise TuningError(_STOPPED)
    if as_json:
        return _strict(ablation.to_json())
    if not ablation.walk.path:
        return "\n".join(["The winner is the default, so there is no change to rank.", *ablation.remarks()[2:]])
    return "\n".join([wording.aligned(ablation.ranking()), "", *ablation.remarks()])


def _strict(text: str) -> str:
    """The JSON text with null in place of NaN, which strict JSON does not have."""
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)
