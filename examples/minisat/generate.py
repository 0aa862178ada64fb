"""Write seeded random 3-SAT formulas, just past the threshold so most are unsatisfiable."""

import random
from pathlib import Path

VARIABLES, CLAUSES, PER_SPLIT = 200, 880, 40


def build(rng):
    lines = [f"p cnf {VARIABLES} {CLAUSES}"]
    for _ in range(CLAUSES):
        literals = [v * rng.choice((1, -1)) for v in rng.sample(range(1, VARIABLES + 1), 3)]
        lines.append(" ".join(map(str, literals)) + " 0")
    return "\n".join(lines) + "\n"


here = Path(__file__).parent
(here / "instances").mkdir(exist_ok=True)
for split, first_seed in (("train", 0), ("test", 1000)):
    names = []
    for seed in range(first_seed, first_seed + PER_SPLIT):
        names.append(f"instances/sat_{seed:04}.cnf")
        (here / names[-1]).write_text(build(random.Random(seed)))
    (here / f"{split}.txt").write_text("\n".join(names) + "\n")
