"""Write seeded combinatorial-auction MIPs (LP format) plus train.txt and test.txt."""

import random
from pathlib import Path

GOODS, BIDS, PER_SPLIT = 40, 120, 40


def auction(rng):
    """Each bid wants 2-5 goods; sell each good at most once, for the highest revenue."""
    bundles = [rng.sample(range(GOODS), rng.randint(2, 5)) for _ in range(BIDS)]
    prices = [int(len(bundle) * rng.uniform(50, 150)) for bundle in bundles]
    lines = ["Maximize", " revenue: " + " + ".join(f"{p} x{b}" for b, p in enumerate(prices)), "Subject To"]
    for good in range(GOODS):
        rivals = [f"x{b}" for b, bundle in enumerate(bundles) if good in bundle]
        if rivals:
            lines.append(f" good{good}: {' + '.join(rivals)} <= 1")
    lines += ["Binary", " " + " ".join(f"x{b}" for b in range(BIDS)), "End"]
    return "\n".join(lines) + "\n"


here = Path(__file__).parent
(here / "instances").mkdir(exist_ok=True)
for split, first_seed in (("train", 0), ("test", 1000)):
    names = []
    for seed in range(first_seed, first_seed + PER_SPLIT):
        names.append(f"instances/auction_{seed:04}.lp")
        (here / names[-1]).write_text(auction(random.Random(seed)))
    (here / f"{split}.txt").write_text("\n".join(names) + "\n")
