"""Racing's constants, each with its reason. docs/benchmarks.md says on which data they were chosen.

*Maturity* goes from 0 toward 1 as the runs come to outnumber what the surrogate has to learn.
*Skew* goes from 0 toward 1 as the incumbent's cost comes to lie in a few instances.
"""

# ---- The surrogate

SURROGATE = "linear"  # an entry of choices.SURROGATES
# It learns from the latest runs only, so that a fit costs no more after a million runs than after ten thousand. With
# hundreds of parameters it takes fewer, so that runs times parameters stay within MEMORY_CELLS.
MEMORY, MEMORY_CELLS = 8000, 3_000_000
# It is refitted once the runs have grown by this share, and by at least this many: fewer would hardly change it.
REFIT_GROWTH, FEWEST_ROWS = 0.08, 4
# Runs for each number that it has to learn, at which maturity is one half.
MATURE = 25
# A mature fit weighs a run by its instance's runtime to this power, since long runs make up most of a mean.
EMPHASIS = 0.7
# The trees are first fitted to this many runs, and again whenever the runs have grown by this factor. They wait until
# each slot has had this many seconds of runs, since importing their library takes a second or two.
TREES_FROM, TREES_GROWTH, TREES_AFTER = 200, 1.3, 20.0

# ---- Proposals

# Shares of the proposals that are not drawn from the surrogate, so that it can find out where it is wrong: the
# incumbent's neighbours; perturbations of several parameters (times maturity); and small steps within a range, off the
# surrogate's grid.
NEIGHBOUR_SHARE, PERTURBED_SHARE, REFINED_SHARE = 0.05, 0.5, 0.15
# The share that is centred on the incumbent, which is proven, and not on the predicted best, which is not.
INCUMBENT_SHARE = 0.3
# Proposals that may turn out to be nothing new, before the space is taken to be nearly used up.
ATTEMPTS = 30

# ---- Which instance a proposal is tried on

# The pool is the first pairs of the order. It holds this many times the square root of all runs (plus maturity
# squared), so that each instance gets enough runs to learn its level; and at least this many per slot, up to the third
# number, and the fourth in all.
POOL_GROWTH, POOL_PER_SLOT, POOL_FOR_SLOTS, SMALLEST_POOL = 1.1, 0.8, 64, 4
# Early on, a pair's chance falls with this power of its duration, since a quick run teaches as much for less.
THRIFT = 2.5
# Beyond this many slots, very quick runs would only wait for the driver, which takes about this long for each.
FEW_SLOTS, DRIVER_TIME = 32, 0.001

# ---- Capping

# A challenger's first run is stopped at this multiple of the predicted best's runtime: by then it is clearly no better.
FIRST_CAP = 2.2
# Until an instance has this many finished runs its runtime is unknown, so a run there gets this many typical durations.
KNOWN, UNKNOWN_CAP = 2, 3.5
# A race run may go on past the horizon until it has taken this multiple of the incumbent's time.
BEHIND = 2.0
LEAST_CAP = 0.01  # seconds; a shorter run cannot be timed

# ---- Anytime solvers

# A challenger's run is stopped if, at one of these shares of the cutoff, it has not reached what each of the best few
# runs on its instance had reached in a fraction of that time.
CHECKPOINTS, PACEMAKERS, PACE_SLACK = (1 / 16, 1 / 8, 1 / 4, 1 / 2), 3, 1.5
UNPACED_SHARE = 0.1  # of the first runs go to the end regardless, in case a slow starter wins

# ---- The incumbent's evidence

# It is scored on this many runs at first, and then on at least this many times the square root of all runs. The third
# is added with maturity squared: the remaining gains are small by then, and take more runs to tell from noise.
FIRST_EVIDENCE, EVIDENCE_GROWTH, LATE_EVIDENCE = 3, 0.35, 0.75
# Under a mean of runtimes, it is also surveyed on up to so many pairs, to find the hard ones. The survey's allowance is
# the second share of the solver time, and the third is added with the skew.
SURVEYED, SURVEY_SHARE, SKEWED_SURVEY_SHARE = 200, 0.03, 0.2
# The horizon is raised only when this share of the allowance pays for the survey: breadth comes before depth. It is
# lowered below HARD times the median runtime when the allowance does not pay for so many runs of that length.
HORIZON_SHARE, FEWEST_SURVEYED = 0.25, 15
# The incumbent gets no more runs while a challenger is ahead by this much, since they would soon be wasted.
CLEAR_EDGE = 0.1

# ---- Hard instances

HARD = 3.0  # a pair is hard if it takes the incumbent this many times its median runtime
# The skew is the costliest fifth's share of the cost to this power, so that a lognormal spread hardly counts. It is
# halved if the profile has only this many pairs.
SKEW_POWER, SKEW_PAIRS = 4, 10
# Before any has tried, the chance that a challenger solves a hard pair within its cap, and another pair.
HARD_CHANCE, EASY_CHANCE = 0.3, 0.9
# On the hard pairs, what is expected of any challenger weighs as much as this many runs of its own.
HARD_PRIOR = 1.5
# The probes' share of the time for new configurations, times the skew. A probe is stopped at this multiple of the
# incumbent's mean time on the pairs that it solves, and each later sweep allows this factor more.
PROBE_SHARE, PROBE_CAP, SWEEP_GROWTH = 0.8, 4.0, 1.4
FORMER_SHARE = 0.1  # of the probes go to former incumbents, which may have lost before the hard pairs were known
EXTENSION_RATIO = 1.5  # slot time for extensions per unit that goes to new configurations, times the skew

# ---- Intensification

# Slot time for the incumbent's and the challengers' further runs, per unit that goes to new configurations. The second
# is added as the budget runs out, when it is too late for a new proposal to prove itself.
RACING_RATIO, LATE_RATIO = 0.2, 1.1
# A race run is charged its time divided by exp(REBATE * skew * edge), so that a large gain is confirmed at once.
REBATE = 3.0
MARGIN = 2.0  # standard errors, times the skew, by which a challenger must win
# How far a configuration may be from its prediction, relative to the noise of one run. It sets how fast a challenger's
# own runs outweigh the surrogate.
MISFIT = 0.17
# A capped run counts against a challenger only if its bound is this far above the prediction, and then as this much
# more.
CAPPED_MARGIN = 0.3
# Challengers take their turns by edge / (share of runs left + LAST_STRETCH), or fresh hopes would never let one finish.
LAST_STRETCH = 0.1
# So many challengers wait for further runs (and one more per eight slots), and one joins the final race only if its
# missing runs, times the skew, take at most this share of it.
SHORTLIST, FINAL_ROOM = 12, 0.2
# So many that have lost are ranked again after each refit: those that lacked only the margin, and those that had done
# this share of the incumbent's runs.
BENCH, BENCH_SHARE = 8, 0.2
