"""Every scenario key, declared once. The reference in the manual is generated from this."""

import os
import re
import shlex
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

from ..choices import APPROACHES, OBJECTIVES, OVERALL, ApproachChoice
from ..errors import suggest
from ..space.parse import GRID_POINTS
from ..target.dialects import DIALECTS
from ..target.target import NO_CUTOFF, wall_limit
from ..units import megabytes, seconds

YEAR = 365 * 86400
ASSUMED_RUN = 3600.0  # seconds; Slurm jobs are sized for runs of this length if there is no cutoff


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _switch(value: object) -> object:
    return {"true": True, "": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


def _length(value: object) -> object:
    return 2**31 - 1 if str(value).lower() == "max" else value


def _words(text: str) -> str:
    shlex.split(text)
    return text


def _pattern(text: str) -> str:
    try:
        if re.compile(text).groups != 1:
            raise ValueError("the pattern needs exactly one (group), around the part to take")
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is no regular expression ({error}). Put it in single quotes") from None
    return text


def _one_line(text: str) -> str:
    if re.search(r"[\x00\n\r]", text):
        raise ValueError("the value has a line break. Keep it on one line")
    return text


def _aggregate(text: str) -> str:
    name = re.sub(r"^mean(?=\d)", "par", text)
    if name not in OVERALL and not re.fullmatch(r"mean|median|par[1-9]\d{0,8}", name):
        raise ValueError(f"'{text}' is unknown. Use {', '.join(OVERALL)}, mean, median, par10 or any other parK")
    return "mean" if name == "par1" else name


def _option(name: str) -> str:
    name = name.lstrip("-").replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise ValueError(f"'{name}' is no sbatch option. Use the long name, such as mail-type")
    if name in ("array", "job-name", "output", "error", "ntasks", "nodes", "cpus-per-task", "time", "signal", "wrap"):
        raise ValueError(f"ramparils-hpc sets --{name} itself. Remove it; see workers, slots, cpus_per_run and time")
    return name


def _one_of(table: Collection[str]) -> AfterValidator:
    def check(word: str) -> str:
        if word not in table:
            raise PydanticCustomError("unknown_choice", "{remedy}", {"remedy": suggest(word, table)})
        return word

    return AfterValidator(check)


Lower = BeforeValidator(_lower)
Time = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=1000 * YEAR)]
Megabytes = Annotated[float, BeforeValidator(megabytes), Field(gt=0)]
Line = Annotated[str, AfterValidator(_one_line)]
Words = Annotated[str, AfterValidator(_words)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Options = dict[Annotated[str, AfterValidator(_option)], Annotated[bool | Line, BeforeValidator(_switch)]]


def key(default: Any, description: str, *, mutable: bool = False, **limits: Any) -> Any:
    """Declares a scenario key. A `mutable` key may change when a run is resumed."""
    return Field(default, description=description, json_schema_extra={"mutable": mutable}, **limits)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        defer_build=True,
    )


class Job(Section):
    partition: Annotated[Line, BeforeValidator(_joined)] | None = key(None, "One partition, or several as `a,b`.")
    account: Line | None = key(None, "The account to charge.")
    qos: Line | None = key(None, "Quality of service.")
    constraint: Line | None = key(None, "Node features. Name one CPU model, so that runtimes compare.")
    mem_per_cpu: Megabytes | None = key(None, "Memory per CPU, such as `2G`.")
    sbatch: Options = key({}, "Further sbatch options, by long name. `true` gives an option without a value.")


class DriverJob(Job):
    time: Time | None = key(None, "Time limit of the driver's job, which requeues itself. Default: that of a worker.")


class Slurm(Job):
    workers: int = key(1, "Array tasks.", ge=1, le=10_000)
    slots: int = key(1, "Solver runs at once in each worker.", ge=1, le=4096)
    cpus_per_run: int | None = key(None, "CPUs for each solver run. Default: the top-level key.", ge=1, le=4096)
    time: Time | None = key(
        None,
        "Time limit of one worker; those that end are replaced. Default: to fit the budget, up to 4h or 4 cutoffs.",
    )
    idle_exit: Time = key(60, "A worker that has had no run for this long is dismissed.")
    orphan_exit: Time = key(600, "A worker waits this long for a driver that has gone silent.")
    setup: Annotated[list[str], BeforeValidator(_listed)] = key([], "Shell lines to run first, such as `module load`.")
    use_srun: bool = key(True, "Start each worker through srun.")
    python: Line | None = key(None, "Shell text that starts Python on the nodes. Default: the driver's interpreter.")
    driver: DriverJob = key({}, "`time` and any of the first six keys, for the job of `submit`.", validate_default=True)


class Scenario(Section):
    algo: str = key("", "Shell text that starts the wrapper. This or `command` is required.")
    protocol: Annotated[str, Lower, _one_of(DIALECTS)] = key(
        "ramparils", "How the wrapper is called: `ramparils`, `paramils` or `aclib`."
    )
    cutoff_length: Annotated[int, BeforeValidator(_length)] = key(
        "max", "Passed on under `paramils`.", validate_default=True
    )
    command: Words = key("", "The solver itself, with `{params}`, `{instance}`, `{seed}` and `{cutoff}`.")
    param_format: Words = key("--{name}={value}", "How `command` is given a parameter.")
    param_formats: dict[str, Words | dict[str, Words]] = key({}, "By parameter: another format, or one for each value.")
    solved_exit_codes: Annotated[list[int], BeforeValidator(_listed)] | None = key(
        None, "The exit codes of `command` that mean solved. Default: its standard answer decides."
    )
    quality_pattern: Pattern | None = key(None, "A regular expression whose group is the quality in its output.")
    answer_pattern: Pattern | None = key(None, "Likewise for the status word. It overrules the exit code.")
    clock: Annotated[Literal["auto", "cpu", "wall"], Lower] = key(
        "auto", "How `command` is timed: `cpu`, `wall`, or `auto`, the wall time that an idle machine would take."
    )
    cpus_per_run: int = key(1, "CPUs for each solver run.", ge=1, le=4096)
    depends_on: Annotated[list[Annotated[Line, Field(min_length=1)]], BeforeValidator(_listed)] = key(
        [], "Further files, folders and programs that results depend on. A change to one is noticed."
    )
    paramfile: Line = key(..., "The parameter file.")
    grid_points: int = key(GRID_POINTS, "How many values of a range the ILS approaches try.", ge=2, le=1000)
    instance_file: Line | None = key(None, "The training instances: a file with one per line, a folder or a glob.")
    instances: list[Annotated[Line, Field(min_length=1)]] | None = key(None, "The same, as a list of names or globs.")
    instance_seed_file: Line | None = key(None, "The same, as lines of `SEED INSTANCE`.")
    instance_suffix: Line | None = key(None, "Of a folder, take only the files with this ending.")
    feature_file: Line | None = key(None, "Numbers that describe each instance, for `racing`.", mutable=True)
    test_instance_file: Line | None = key(None, "Held-out instances, for the test at the end.", mutable=True)
    test_instance_seed_file: Line | None = key(None, "The same, with seeds.", mutable=True)
    test_seeds: int | None = key(None, "Test runs on each held-out instance. Default: 1.", mutable=True, ge=1, le=1000)
    initial_config: dict[str, str] | None = key(None, "Where the search starts. Missing values are the defaults.")
    initial_config_file: Line | None = key(None, "The same, as a YAML file.")
    execdir: Line | None = key(None, "Where wrappers run and relative paths start.", mutable=True)
    out_dir: Line | None = key(None, "The run directory. Default: `runs/<scenario's name>`.", mutable=True)

    cutoff_time: Time = key(..., "Time limit of one solver run. `run_obj: quality` needs none.")
    grace: Time | None = key(None, "Wall time past the cutoff until a run is killed. Default: 3 s + cutoff / 4.")
    memory_limit: Megabytes | None = key(None, "A run whose processes hold more memory is killed and is unsolved.")
    solved_statuses: Annotated[list[Line], BeforeValidator(_listed)] = key([], "Further status words that mean solved.")
    run_obj: Annotated[str, Lower, _one_of(OBJECTIVES)] = key("runtime", "`runtime` or `quality`.")
    maximize: bool = key(False, "A higher quality is better.")
    overall_obj: Annotated[str, Lower, AfterValidator(_aggregate)] = key(
        "mean",
        "`mean` or `median`; for runtimes also `parK` (`par10`) or `solved`; for qualities also `relative`, which is "
        "their default, `rank` or `area`. See [Objectives](objectives.md).",
    )
    best_known_file: Line | None = key(None, "Each instance's best known quality, for the gaps.", mutable=True)
    quality_floor: float | None = key(None, "The least possible quality. It allows capping under `mean` and `median`.")
    anytime: bool = key(False, "The solver improves its quality until it is stopped. Hopeless runs are ended early.")
    deterministic: bool = key(
        True, "`false` compares configurations on matched (instance, seed) pairs. `{seed}` in `command` implies it."
    )
    instance_shuffle: bool = key(True, "Shuffle the instances before the search.")
    instance_shuffle_seed: int | None = key(None, "The seed of that shuffle. Default: `num_run`.")
    num_run: int = key(0, "The seed of all randomness.")

    tuner_timeout: Time | None = key(None, "Budget in wall time, not counted while no worker is up.", mutable=True)
    cpu_budget: Time | None = key(None, "Budget in solver time, summed over all runs.", mutable=True)
    max_runs: int | None = key(None, "Budget in solver runs, capped ones included.", mutable=True, ge=1)
    confirm: float = key(0.15, "The most of the budget that the final race may use.", mutable=True, ge=0, lt=1)
    outage_timeout: Time = key(600, "How long to wait while no known good run succeeds anywhere.", mutable=True)
    cores: int = key(
        0, "Local runs at once. 0 means as many as this process has CPUs for.", mutable=True, ge=0, le=4096
    )
    slurm: Slurm | None = key(None, "Sends the runs to Slurm; see below.", mutable=True)

    approach: Annotated[str, Lower, _one_of(APPROACHES)] = key(
        "racing", "`racing`, `focused`, `paramils`, `basic` or `random`. With a key that only the ILS has: `focused`."
    )
    repeats: int = key(1, "Independent searches that share the budget, the slots and their results.", ge=1, le=100)
    max_fidelity: int | None = key(
        None, "The most runs of one configuration. Default: all instances.", ge=1, le=1_000_000
    )
    initial_fidelity: int = key(1, "Runs per configuration at the start of `focused`.", ge=1)
    fidelity_step: int = key(1, "Runs added after each round that left the incumbent unchanged.", ge=1)
    perturbation_strength: int = key(4, "Random moves from the home base to a round's start.", ge=0, le=10_000)
    acceptance_tolerance: float = key(0, "Accept a worse local optimum this close to the incumbent, relatively.", ge=0)
    restart_failures: int = key(0, "Restart after this many rejected local optima in a row. 0 means never.", ge=0)
    restart_probability: float = key(0, "Chance of a restart after each round.", ge=0, le=1)
    restart_target: Annotated[Literal["incumbent", "random"], Lower] = key(
        "incumbent", "Restart near the `incumbent`, or at `random`."
    )
    restart_strength: int = key(0, "Random moves of such a restart. 0 means twice the perturbation.", ge=0, le=10_000)
    random_probes: int = key(0, "Random configurations to try before the first descent.", ge=0)
    pruning: bool = key(True, "Cap evaluations that cannot win.")
    bound_multiplier: float = key(10, "Also cap at this multiple of the incumbent's score.", gt=0)
    iterative_deepening: bool = key(False, "Search in phases of growing instance count, cutoff and time.")
    lambda_n: float = key(0.5, "A phase's instances, as a share of the next phase's.", gt=0, le=1)
    lambda_c: float = key(0.5, "Likewise for the cutoff.", gt=0, le=1)
    lambda_t: float = key(0.5, "Likewise for the deadline.", gt=0, le=1)

    cache_db: Line = key(":memory:", "Share results between runs, in the folder `<cache_db>.d`.", mutable=True)
    debug: bool = key(False, "Show the search's log on stderr.", mutable=True)
    debug_wrapper: bool = key(False, "Log each wrapper call.", mutable=True)
    debug_solver: bool = key(False, "Log each result.", mutable=True)
    debug_log: Line | None = key(None, "A file that gets a copy of the log.", mutable=True)
    error_log: Line | None = key(None, "A file that gets each crashed run's command and output.", mutable=True)

    @property
    def slots(self) -> int:
        if self.slurm:
            return self.slurm.workers * self.slurm.slots
        return self.cores or max(1, len(os.sched_getaffinity(0)) // self.cpus_per_run)

    @property
    def run_cpus(self) -> int:
        """The CPUs allotted to one run."""
        return (self.slurm and self.slurm.cpus_per_run) or self.cpus_per_run

    @property
    def approach_choice(self) -> ApproachChoice:
        return APPROACHES[self.approach]

    @property
    def has_cutoff(self) -> bool:
        return self.cutoff_time < NO_CUTOFF

    @property
    def wall_limit(self) -> float:
        """The time to plan for one run."""
        return wall_limit(self.cutoff_time, self.grace) if self.has_cutoff else ASSUMED_RUN

    @property
    def takes_floor(self) -> bool:
        """Whether a quality's cost is the quality itself, so that `quality_floor` bounds it."""
        return self.run_obj == "quality" and self.overall_obj not in OVERALL and not self.maximize

    @property
    def usable_floor(self) -> float | None:
        return self.quality_floor if self.takes_floor else None

    @property
    def objective_name(self) -> str:
        overall = OVERALL.get(self.overall_obj)
        return overall.name if overall else f"{self.overall_obj} {self.run_obj}"

    @property
    def higher_is_better(self) -> bool:
        """Of a score as users see it. A gap or a rank is minimised even if the quality is maximised."""
        return self.overall_obj == "solved" or (self.maximize and self.overall_obj not in OVERALL)


# A scenario that sets one of these and no `approach` was written for the ILS.
ILS_KEYS = frozenset(
    [
        *("grid_points", "fidelity_step", "perturbation_strength", "acceptance_tolerance", "random_probes"),
        *("restart_failures", "restart_probability", "restart_target", "restart_strength", "bound_multiplier"),
    ]
)
MUTABLE = frozenset(name for name, spec in Scenario.model_fields.items() if spec.json_schema_extra == {"mutable": True})
