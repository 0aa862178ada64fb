"""Write seeded sets of cities in the unit square, plus train.txt and test.txt."""

from pathlib import Path
from random import Random

here = Path(__file__).parent
(here / "instances").mkdir(exist_ok=True)
lists = {"train.txt": range(20), "test.txt": range(1000, 1020)}
for listing, seeds in lists.items():
    for seed, rng in zip(seeds, map(Random, seeds), strict=True):
        (here / f"instances/{seed}.tsp").write_text(
            "".join(f"{rng.random():.4f} {rng.random():.4f}\n" for _ in range(50))
        )
    (here / listing).write_text("".join(f"instances/{seed}.tsp\n" for seed in seeds))
