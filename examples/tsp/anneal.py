"""Simulated annealing for the travelling salesman, with a fixed number of steps."""

import argparse
import math
import random
from pathlib import Path

STEPS = 6000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("instance", type=Path)
for name, kind in {
    "seed": int,
    "start": str,
    "move": str,
    "temperature": float,
    "cooling": str,
    "final": float,
}.items():
    parser.add_argument(f"--{name}", type=kind)
args = parser.parse_args()

rng = random.Random(args.seed)
tour = [tuple(map(float, line.split())) for line in args.instance.read_text().splitlines()]
if args.start == "greedy":
    for at in range(1, len(tour)):
        tour[at:] = sorted(tour[at:], key=lambda city, last=tour[at - 1]: math.dist(last, city))


def length(cities):
    return sum(map(math.dist, cities, cities[1:] + cities[:1], strict=True))


current = best = length(tour)
for step in range(STEPS):
    done = step / STEPS
    heat = args.temperature * ((args.final / args.temperature) ** done if args.cooling == "geometric" else 1 - done)
    a, b = sorted(rng.sample(range(len(tour)), 2))
    trial = tour[:]
    if args.move == "swap":
        trial[a], trial[b] = trial[b], trial[a]
    else:
        trial[a : b + 1] = reversed(trial[a : b + 1])
    if (cost := length(trial)) - current < -heat * math.log(1 - rng.random()):
        tour, current, best = trial, cost, min(best, cost)
print(f"length {best:.5f}")
