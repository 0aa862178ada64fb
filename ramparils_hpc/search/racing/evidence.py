"""How much evidence the incumbent is scored on: on how many pairs, and for how long each run may last."""

import math

from ...space.model import Config
from ..search import Search
from ..state import State
from . import constants
from .profile import Profile


def allowance(search: Search[State], profile: Profile) -> float:
    """The solver time that scoring one configuration may take by now.

    It is a share of the geometric mean of the time spent and the whole budget, so that hard instances are found early.
    """
    (seconds, spent), share = search.spent, constants.SURVEY_SHARE + constants.SKEWED_SURVEY_SHARE * profile.skew
    return seconds * min(1.0, share / math.sqrt(spent or 1.0))


def horizon(search: Search[State], profile: Profile) -> float:
    """The cutoff, halved until a survey of many pairs is affordable.

    It stays well above the median runtime, unless not even a few runs of that length can be paid for. It may then be
    lower, but only where some runs finish not far below it: trivial instances alone compare nothing.
    """
    allowed, cap = allowance(search, profile), search.results.cutoff
    ample = min(constants.HARD * profile.time_of(0.5), cap)
    frugal = max(2 * min(profile.time_of(0.25), profile.solving_time), allowed / constants.FEWEST_SURVEYED)
    least, affordable = min(ample, frugal), constants.HORIZON_SHARE * allowed / min(constants.SURVEYED, search.phase.n)
    while cap / 2 >= max(least, constants.LEAST_CAP) and (not profile.costs or profile.price(cap) > affordable):
        cap /= 2
    while cap < ample and not any(cost.bound is None and cap / 8 < cost.value < cap for cost in profile.costs.values()):
        cap *= 2
    return cap


def fidelity(search: Search[State], profile: Profile, maturity: float) -> int:
    """The number of pairs that the incumbent should be scored on next."""
    totals = search.setting.history.totals
    wished = (constants.EVIDENCE_GROWTH + constants.LATE_EVIDENCE * maturity**2) * math.sqrt(totals.finished)
    if profile.is_summed:
        price = profile.price(profile.horizon) + search.start_up
        wished = max(wished, min(constants.SURVEYED, allowance(search, profile) / (price or 1.0)))
    return min(round(wished), 2 * profile.n + 1, search.phase.n)


def extension_time(horizon: float, cap: float) -> float:
    """How long a run that outlasts the horizon can be expected to take under the cap, if the tail is a Pareto tail."""
    return horizon * (1 + math.log(max(1, cap / horizon)))


def to_extend(search: Search[State], profile: Profile, config: Config, running: set[int]) -> tuple[float, list[int]]:
    """The time that has gone into the configuration's long runs, and its stopped runs that are worth doing again."""
    record, horizon = search.results[config.id], profile.horizon
    cap = min(search.results.cutoff, allowed := allowance(search, profile))
    times = (*record.costs, *record.ahead.values(), *record.bounds.values())
    spent = sum(min(time, cap) for time in times if time > 2 * horizon) + extension_time(horizon, cap) * len(running)
    stopped = [index for index, bound in record.bounds.items() if horizon < 4 * bound < cap and index not in running]
    return spent, stopped if spent < allowed else []
