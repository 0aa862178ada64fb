"""The runtime of a `command`, by the scenario's clock."""

FIRST_LOOK, SHORTEST_STEP, LOOKS_PER_RUN = 0.005, 0.01, 40


class Stopwatch:
    """The clock is `cpu`, `wall`, or `auto`: the wall time that the run would take on an idle machine with `cpus` CPUs.

    `auto` looks at the run's threads now and then, and adds up

        CPU time / min(threads that are ready to run, cpus)  +  wall time during which no thread is ready to run.

    A thread that waits for a CPU counts as ready, so the load of other programs adds nothing. For a solver that only
    computes, on one CPU, this is exactly its CPU time.
    """

    def __init__(self, clock: str, cpus: int) -> None:
        self.clock, self.cpus = clock, cpus
        self._wall = self._cpu = self._computing = self._waiting = 0.0
        self._ready = 1

    def look(self, wall: float, cpu: float, ready: int) -> None:
        """Takes in the run's wall and CPU seconds so far, and how many of its threads are ready to run now."""
        self._computing += (cpu - self._cpu) / max(1, min(max(ready, self._ready), self.cpus))
        self._waiting += (wall - self._wall) * ((not ready) + (not self._ready)) / 2
        self._wall, self._cpu, self._ready = wall, cpu, ready

    def stop(self, wall: float, cpu: float) -> None:
        self.look(wall, cpu, self._ready)

    @property
    def seconds(self) -> float:
        if self.clock != "auto":
            return self._cpu if self.clock == "cpu" else self._wall
        return min(self._computing + self._waiting, max(self._wall, self._cpu / self.cpus))

    def step(self, neighbours: int) -> float:
        """The wall time until the next look. Each costs the worker time, so more slots mean fewer looks."""
        if self.clock != "auto":
            return float("inf")
        return max(SHORTEST_STEP, self._wall / LOOKS_PER_RUN, neighbours / 4000) if self._wall else FIRST_LOOK
