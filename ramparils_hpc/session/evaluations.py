"""The held-out test and the ablation. They use the driver's workers and CSVs, but not its budget."""

from collections.abc import Callable, Iterable

from ..analysis.ablation import ABLATION_FILE, AblationResult
from ..analysis.runhash import dead_parameters
from ..driver.loop import Driver
from ..history.comparison import Comparison
from ..records import TEST
from ..scenario.instances import held_out_pairs, training_pairs
from ..search.ablation import Walk, changes_of, most_configs, pairs_within
from ..search.evaluation import Evaluation
from ..search.want import Step, finish
from ..space.model import Config
from ..store.checkpoint import read_configs, read_runs
from ..store.files import write_text
lazy from ..analysis.effects import learn  # NumPy is slow to import
lazy from ..analysis.verdict import Verdict, judge

Plan = Callable[[Driver], Evaluation]


def held_out_test(driver: Driver, others: Iterable[Config] = ()) -> Evaluation:
    """Runs the start, the winner and any others on every held-out pair."""
    problem, configs = driver.problem, [*dict.fromkeys([driver.problem.start, driver.tuner.incumbent, *others])]
    pairs = held_out_pairs(problem.scenario, problem.test)
    known = read_runs(driver.checkpoint.folder, {config.id for config in configs}) if pairs else ()
    return Evaluation(problem, pairs, known, lambda results: finish(results, configs, TEST), len(configs) * len(pairs))


def verdict(driver: Driver, core_hours: float) -> Verdict | None:
    if not driver.problem.test.names:
        return None

    winner = driver.tuner.incumbent
    runs = read_runs(driver.checkpoint.folder, {driver.problem.start.id, winner.id})
    return judge(driver.problem, winner, runs, core_hours)


def ablation(driver: Driver, runs: int, max_runs: int, deliver: Callable[[AblationResult], None]) -> Evaluation:
    """Walks from the start to the winner on up to `runs` training pairs, and writes ablation.json."""
    problem, folder, winner = driver.problem, driver.checkpoint.folder, driver.tuner.incumbent
    changes, pairs = len(changes_of(problem.start, winner)), training_pairs(problem.scenario, problem.train)[:runs]
    pairs = pairs[: pairs_within(max_runs, len(pairs), changes)]

    def predict_gains() -> dict[str, float]:
        return learn(problem, folder, winner).gains

    def plan(results: Comparison) -> Step[None]:
        walk = yield from Walk(problem.space, problem.start, winner, results, max_runs, predict_gains).run()
        hashes: dict[str, dict[tuple[str, int], str]] = {}
        for run in read_runs(folder):
            if run.runhash:
                hashes.setdefault(run.config_id, {})[run.instance, run.seed] = run.runhash
        dead = dead_parameters(hashes, read_configs(folder, problem.space, set(hashes)))
        result = AblationResult.of(problem, winner, walk, results, dead)
        write_text(folder / ABLATION_FILE, result.to_json())
        deliver(result)

    known = (run for run in read_runs(folder) if run.purpose != TEST)
    return Evaluation(problem, pairs, known, plan, min(max_runs, most_configs(changes) * len(pairs)))
