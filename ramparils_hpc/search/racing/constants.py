"""Racing's constants, each with its reason. Their values were chosen on the benchmarks' landscapes.

*Maturity* goes from 0 toward 1 as the runs come to outnumber what the surrogate has to learn.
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

# ---- Proposals

# Shares of the proposals that are not drawn from the surrogate, so that it can find out where it is wrong: short random
# walks; perturbations of several parameters (times maturity); and small steps within a range, off the surrogate's grid.
RANDOM_SHARE, PERTURBED_SHARE, REFINED_SHARE = 0.05, 0.5, 0.15
# The share that is centred on the incumbent, which is proven, and not on the predicted best, which is not.
INCUMBENT_SHARE = 0.3
# Proposals that may turn out to be nothing new, before the space is taken to be nearly used up.
ATTEMPTS = 30

# ---- Which instance a proposal is tried on

# The pool is the first pairs of the order. It holds this many times the square root of all runs (plus maturity
# squared), so that each instance gets enough runs to learn its level; and at least this many per slot, and this many in
# all.
POOL_GROWTH, POOL_PER_SLOT, SMALLEST_POOL = 1.1, 0.8, 4
# Early on, a pair's chance falls with this power of its duration, since a quick run teaches as much for less.
THRIFT = 2.5
# Beyond this many slots, very quick runs would only wait for the driver, which takes about this long for each.
FEW_SLOTS, DRIVER_TIME = 32, 0.001
# Runs per pair of the first pool that are done before any race, to learn which pairs are quick.
OPENING = 2.5
# So many of the first pairs are sorted by what they say for their time, again whenever the runs have grown by this
# factor.
SORTED_PAIRS, SORT_GROWTH = 64, 1.3

# ---- Capping

# A challenger's first run is stopped at this multiple of the predicted best's runtime, and its next three at the
# second: by then it is clearly no better. Later runs are not capped, since they count toward replacing the incumbent.
FIRST_CAP, LATER_CAP, CAPPED_RUNS = 2.2, 6.0, 4
# Until an instance has this many finished runs its runtime is unknown, so a run there gets this many typical durations.
KNOWN, UNKNOWN_CAP = 2, 3.5

# ---- Intensification

# Slot time for the incumbent's and the challengers' further runs, per unit that goes to new proposals. The second is
# added as the budget runs out, when it is too late for a new proposal to prove itself.
RACING_RATIO, LATE_RATIO = 0.2, 1.1
# The incumbent is scored on this many runs at first, and then on this many times the square root of all runs. The
# third is added with maturity squared: the remaining gains are small by then, and take more runs to tell from noise.
FIRST_EVIDENCE, EVIDENCE_GROWTH, LATE_EVIDENCE = 3, 0.35, 0.75
# No pair joins the incumbent's runs if it takes over this share of the time so far: every promotion would wait for it.
SLOWEST_SHARE = 0.13
# How far a configuration may be from its prediction, relative to the noise of one run. It sets how fast a challenger's
# own runs outweigh the surrogate.
MISFIT = 0.17
# A capped run counts against a challenger only if its bound is this far above the prediction, and then as this much
# more.
CAPPED_MARGIN = 0.3
# The incumbent gets no more runs while a challenger is ahead by this much, since they would soon be wasted.
CLEAR_EDGE = 0.1
# So many challengers wait for further runs (and one more per eight slots), and so many of them join the final race.
SHORTLIST, FINAL_CHALLENGERS = 12, 2
