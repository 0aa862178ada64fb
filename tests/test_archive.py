"""Resuming a long run, whose older rows are taken in bulk."""

import tempfile
from contextlib import closing
from pathlib import Path
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from virtual import GRID, Tuned, rough

from ramparils_hpc.backends.virtual import VirtualBackend
from ramparils_hpc.display.journal import Journal
from ramparils_hpc.driver import archive, loop, restore
from ramparils_hpc.errors import InputError
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.problem import read_problem
from ramparils_hpc.scenario.source import from_mapping
from ramparils_hpc.store.checkpoint import Checkpoint

INSTANCES = ["010", "NA", 'a,"b"', "=1+1", "'=x", "é"]
ENDINGS = [("SAT", "solved"), ("unsat", "solved"), ("ok", "solved"), ("TIMEOUT", "unsolved"), ("x", "crashed")]


def random_runs(rng, count):
    def number(*odd):
        return rng.choice([rng.random(), rng.random() * 8, *odd])

    for n in range(count):
        status, outcome = rng.choice([*ENDINGS, ("CAPPED", "capped")])
        odd = () if outcome == "solved" else (float("nan"), float("inf"), -1.0, 0.0)
        key = f"ram-{rng.randrange(9)}", rng.choice(INSTANCES), -1, rng.choice([1.0, 5.0])
        seen = status, outcome, number(*odd), outcome == "capped", number(*odd), "", number(), number()
        where = rng.choice(["", "node", "cache"]), "", number(), rng.choice(["", "w/0", "w/1"]), n
        yield Run(*key, *seen, rng.choice(["search", "search", "confirm", "test", "ablation"]), *where)


def restored(folder, keys, replayed, runs=()):
    (folder / "params.txt").write_text(GRID)
    keys = {"algo": "true", "paramfile": "params.txt", "execdir": folder, "instances": INSTANCES} | keys
    problem = read_problem(from_mapping(keys | {"cutoff_time": 5, "max_runs": 1}))
    with (
        closing(Checkpoint(folder, problem.space)) as checkpoint,
        Journal(problem, folder / "run.log") as journal,
        patch.object(restore, "REPLAYED_BYTES", replayed),
        patch.object(archive, "BLOCK", 3000),
    ):
        checkpoint.add_runs(list(runs))
        return loop.Driver(problem, checkpoint, VirtualBackend(None), journal)


@settings(max_examples=25)
@given(
    st.integers(),
    st.sampled_from(
        [
            {},
            {"approach": "racing"},
            {"run_obj": "quality"},
            {"run_obj": "quality", "overall_obj": "mean", "quality_floor": 0.01},
            {"iterative_deepening": True},
        ]
    ),
)
def test_in_bulk_or_row_by_row_comes_to_the_same(seed, keys):
    with tempfile.TemporaryDirectory() as folder:
        slow = restored(Path(folder), keys | {"repeats": 2}, 10**9, random_runs(Random(seed), 120))
        quick = restored(Path(folder), keys | {"repeats": 2}, 1000)
        a, b = slow.tuner.history, quick.tuner.history
        assert b.archive and not a.archive
        for ours, theirs in ((slow.ledger, quick.ledger), (a.totals, b.totals)):
            for name, value in vars(ours).items():
                assert getattr(theirs, name) == (pytest.approx(value) if isinstance(value, float) else value), name
        assert a.jury.disputed == b.jury.disputed
        for history in (a, b):
            history.revise(now=True)  # row by row, the references for the gaps may lag a little
        assert vars(a.objective) == vars(b.objective)
        for cutoff in (1, 2, 5):
            for driver in (slow, quick):
                driver.search.results.set_cutoff(cutoff)
            for name in (f"ram-{n}" for n in range(10)):
                for part in ("costs", "ahead", "bounds", "invalid", "wall_time"):
                    assert len({repr(getattr(driver.search.results[name], part)) for driver in (slow, quick)}) == 1


@pytest.mark.parametrize("damage", [b"ram-0,cut short\n", b'ram-0,"open\n'])
def test_a_damaged_old_row_is_named(tmp_path, damage):
    restored(tmp_path, {}, 10**9, random_runs(Random(0), 120))
    lines = (tmp_path / "runs.csv").read_bytes().splitlines(keepends=True)
    (tmp_path / "runs.csv").write_bytes(b"".join([*lines[:60], damage, *lines[60:]]))
    with pytest.raises(InputError, match=r"runs\.csv:61"):
        restored(tmp_path, {}, 1000)


@pytest.mark.parametrize("approach", ["focused", "paramils", "racing"])
def test_a_search_goes_on_from_the_archive_without_repeating_a_run(tmp_path, approach):
    Tuned(GRID, rough(), folder=tmp_path, approach=approach, max_runs=400)
    with patch.object(restore, "REPLAYED_BYTES", 2000):
        tuned = Tuned(GRID, rough(), folder=tmp_path, approach=approach, max_runs=800)
    assert tuned.driver.tuner.history.archive
    assert len(tuned.runs) > 600
    assert not tuned.runs.query("outcome != 'capped'").duplicated(["config_id", "instance"]).any()
