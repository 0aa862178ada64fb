"""The held-out test and the ablation. They use the driver's workers and CSVs, but not its budget."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..analysis.ablation import ABLATION_FILE, AblationResult
from ..analysis.runhash import dead_parameters
from ..driver.loop import Driver
from ..history.comparison import Comparison
from ..records import TEST
from ..scenario.instances import held_out_pairs, training_pairs
from ..search.ablation import Walk
from ..search.evaluation import Evaluation
from ..search.want import Step, finish
from ..store.checkpoint import read_configs, read_runs
from ..store.files import write_text

if TYPE_CHECKING:
    from ..analysis.verdict import Verdict

Plan = Callable[[Driver], Evaluation]


def held_out_test(driver: Driver) -> Evaluation:
    """Runs the start and the winner on every held-out pair."""
    problem, configs = driver.problem, [driver.problem.start, driver.tuner.incumbent]
    pairs = held_out_pairs(problem.scenario, problem.test)
    known = read_runs(driver.checkpoint.folder, {config.id for config in configs}) if pairs else ()
    return Evaluation(problem, pairs, known, lambda results: finish(results, configs, TEST))


def verdict(driver: Driver, core_hours: float) -> "Verdict | None":
    if not driver.problem.test.names:
        return None
    from ..analysis.verdict import judge  # NumPy is slow to import

    winner = driver.tuner.incumbent
    runs = read_runs(driver.checkpoint.folder, {driver.problem.start.id, winner.id})
    return judge(driver.problem, winner, runs, core_hours)


def ablation(driver: Driver, runs: int) -> Evaluation:
    """Walks from the start to the winner on the first `runs` training pairs, and writes ablation.json."""
    problem, folder, winner = driver.problem, driver.checkpoint.folder, driver.tuner.incumbent

    def plan(results: Comparison) -> Step[None]:
        walk = yield from Walk(problem.space, problem.start, winner, results).run()
        hashes: dict[str, dict[tuple[str, int], str]] = {}
        for run in read_runs(folder):
            if run.runhash:
                hashes.setdefault(run.config_id, {})[run.instance, run.seed] = run.runhash
        dead = dead_parameters(hashes, read_configs(folder, problem.space, set(hashes)))
        write_text(folder / ABLATION_FILE, AblationResult(winner.id, problem.start.values, walk, dead).to_json())

    # In the scenario's order, since racing moves its quickest pairs to the front.
    return Evaluation(problem, training_pairs(problem.scenario, problem.train)[:runs], read_runs(folder), plan)
