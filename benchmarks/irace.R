# irace 4.4 for peers.py, whose `_serve` describes the arguments and the lines that are exchanged.
#
# The settings follow "Tuning for minimizing computation time" in irace's user guide: an elitist race with adaptive
# capping and the t-test. irace first spends 2% of the budget to estimate the mean runtime, and may then lower boundMax
# below the cutoff. It plans its races by that mean, so it may miss the budget either way.
suppressPackageStartupMessages(library(irace))
args <- as.list(as.numeric(commandArgs(trailingOnly = TRUE)))
names(args) <- c("instances", "cutoff", "penalty", "budget", "seed")
parameters <- readParameters("parameters.txt")
answers <- file("stdin", "r")
spent <- 0

say <- function(...) {
  cat(..., "\n")
  flush(stdout())
}

words <- function(configuration) {
  values <- unlist(configuration[parameters$names])
  paste0(names(values), "=", values)[!is.na(values)]
}

# A penalty of 0 stands for a quality. The budget is then in runs, and irace has its default settings.
if (args$penalty == 0) {
  runner <- function(experiment, scenario) {
    say("run", experiment$instance, experiment$seed, words(experiment$configuration))
    list(cost = as.numeric(readLines(answers, 1)))
  }
  result <- irace(list(
    parameters = parameters, configurationsFile = "default.txt", instances = seq_len(args$instances) - 1,
    targetRunner = runner, maxExperiments = args$budget, seed = args$seed, logFile = "", quiet = TRUE
  ))
  say("best", words(result[1, ]))
  quit()
}

runner <- function(experiment, scenario) {
  say("run", experiment$instance, sprintf("%.17g", experiment$bound), words(experiment$configuration))
  seconds <- as.numeric(readLines(answers, 1))
  # irace knows a timeout by its reaching the bound, so the trip through text must not round it down.
  if (seconds > experiment$bound - 1e-9) seconds <- experiment$bound
  spent <<- spent + seconds
  list(cost = seconds, time = seconds)
}

scenario <- list(
  parameters = parameters, configurationsFile = "default.txt", instances = seq_len(args$instances) - 1,
  targetRunner = runner, deterministic = TRUE, seed = args$seed, logFile = "", quiet = TRUE,
  elitist = TRUE, capping = TRUE, testType = "t-test", boundMax = args$cutoff, boundPar = args$penalty,
  boundDigits = 3, minMeasurableTime = 0.001 # the defaults round each cap up to whole seconds
)

# If irace refuses the budget, it tries again on what is left: with a cheaper estimate, then with smaller races too.
remedies <- list(
  list(),
  list(budgetEstimation = 0.005),
  list(budgetEstimation = 0.005, firstTest = 2, mu = 2, minNbSurvival = 2)
)
refusal <- "irace needs a budget of at least one second"
for (remedy in remedies) {
  left <- floor(args$budget - spent)
  if (left < 1) break
  result <- tryCatch(irace(c(scenario, remedy, maxTime = left)), error = identity)
  if (!inherits(result, "error")) {
    say("best", words(result[1, ]))
    quit()
  }
  if (!grepl("Insufficient budget", conditionMessage(result))) stop(result)
  refusal <- conditionMessage(result)
}
say("refused", gsub("\\s+", " ", refusal))
