"""The random choices of the ILS. Each follows from the seed and the round, so it can be foreseen."""

from collections.abc import Iterator

from ..space.model import Config
from .context import Search


def neighbours(search: Search, config: Config, round_: int) -> Iterator[Config]:
    return search.space.neighbours(config, search.rng("descent", round_, config.id))


def round_start(search: Search, home: Config, round_: int) -> Config:
    rng = search.rng("perturbation", round_)
    if search.scenario.approach == "random":
        return search.space.random(rng, home)
    return search.space.walk(home, search.scenario.perturbation_strength, rng)


def restart_reason(search: Search, failures: int) -> str | None:
    scenario = search.scenario
    if scenario.approach == "random":
        return None
    if 0 < scenario.restart_failures <= failures:
        return "stagnation"
    return "probability" if search.rng("restart?", search.state.round).random() < scenario.restart_probability else None


def restart_strength(search: Search) -> int:
    return search.scenario.restart_strength or 2 * search.scenario.perturbation_strength


def restart_point(search: Search) -> Config:
    rng, incumbent = search.rng("restart", search.state.round), search.state.incumbent
    if search.scenario.restart_target == "random":
        return search.space.random(rng, incumbent)
    return search.space.walk(incumbent, restart_strength(search), rng)


def next_fidelity(search: Search) -> int:
    """Under `focused`, a round that left the incumbent unchanged raises it."""
    state = search.state
    grows = search.scenario.approach == "focused" and not state.improved
    return min(state.fidelity + search.scenario.fidelity_step * grows, search.phase.n)
