"""Submits one job array through submitit.

It runs as a process of its own, which gives sbatch a clean environment and lets the driver go on meanwhile.
"""

import json
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

lazy from submitit import SlurmExecutor
lazy from submitit.slurm.slurm import _make_sbatch_string

from ...messages import Greeting, from_json
from ...store.files import write_text
from ...worker.launch import JOB_START_VARIABLE, become_worker
from .. import files
from . import commands

ORDER, JOBS = "order.json", "jobs.json"


class Recipe(NamedTuple):
    """The settings of a worker job. Jobs with the same recipe are interchangeable."""

    options: dict[str, str | bool]
    slots: int
    setup: list[str]
    use_srun: bool
    python: str | None

    def executor(self, folder: Path, count: int) -> SlurmExecutor:
        executor = SlurmExecutor(folder, python=self.python)
        executor.update_parameters(**self._parameters(count))
        return executor

    def script(self, folder: Path, count: int) -> str:
        """The sbatch script, for a dry run. submitit has no public way to show a script without submitting it."""
        command = f"{self.python or shlex.quote(sys.executable)} -u -m submitit.core._submit {shlex.quote(str(folder))}"
        return _make_sbatch_string(command, folder, map_count=count if count > 1 else None, **self._parameters(count))

    def _parameters(self, count: int) -> dict[str, Any]:
        named = {"nodes", "time", "job-name"}
        extra: dict[str, Any] = {name: value for name, value in self.options.items() if name not in named}
        return dict(  # noqa: C408
            job_name=self.options["job-name"],
            time=int(self.options["time"]),
            array_parallelism=count,
            wckey=None,
            stderr_to_stdout=True,
            setup=[f"export {JOB_START_VARIABLE}=$(date +%s)", *commands.checked(self.setup)],
            use_srun=self.use_srun,
            srun_args=[f"--cpus-per-task={self.options['cpus-per-task']}", "--export=ALL"],
            # submitit always asks for a warning signal. This one goes to the batch shell alone, which ignores it.
            additional_parameters=extra | {"signal": "B:URG@0"},
        )


def submit(batch: Path, recipe: Recipe, count: int, greeting: Greeting, excluded: list[str]) -> None:
    """Submits one job array, with as many of the `count` workers as Slurm will take in one."""
    while count > 1:
        refusal = commands.trial(recipe.options | {"array": f"0-{count - 1}"}).error
        if not (commands.ARRAY_TOO_LONG.search(refusal) or commands.TOO_MANY.search(refusal)):
            break
        count = (count + 1) // 2
    if count == 1 and commands.TOO_MANY.search(refusal := commands.trial(recipe.options).error):
        sys.exit(refusal)
    stems = [batch / str(task) for task in range(count)]
    for stem in stems:
        files.create_mailbox(stem, greeting)
    lifetime = 60.0 * int(recipe.options["time"])
    nodes = ",".join(filter(None, [str(recipe.options.get("exclude", "")), *excluded]))
    executor = recipe._replace(options=recipe.options | ({"exclude": nodes} if nodes else {})).executor(batch, count)
    jobs = executor.map_array(become_worker, stems, [recipe.slots] * count, [lifetime] * count)
    write_text(batch / JOBS, json.dumps({"recipe": recipe, "jobs": [job.job_id for job in jobs]}))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    order = json.loads((folder / ORDER).read_bytes())
    try:
        submit(folder, Recipe(*order["recipe"]), order["count"], from_json(order["greeting"]), order["excluded"])
    except (RuntimeError, OSError) as error:  # submitit's failures are RuntimeErrors
        sys.exit(str(error))
