# irace with adaptive capping, for peers.py. Run in a folder with parameters.txt and default.txt.
# usage: Rscript irace.R INSTANCES CUTOFF BUDGET SEED
# It prints "run INSTANCE LIMIT VALUE..." and reads the runtime from stdin, so no run costs a process.
# At the end it prints "best SECONDS VALUE..." for each iteration's winner.
suppressPackageStartupMessages(library(irace))
args <- as.numeric(commandArgs(trailingOnly = TRUE))
parameters <- readParameters("parameters.txt")
answers <- file("stdin", "r")

say <- function(...) {
  cat(..., "\n")
  flush(stdout())
}

runner <- function(experiment, scenario) {
  say("run", experiment$instance, experiment$bound, unlist(experiment$configuration[parameters$names]))
  seconds <- as.numeric(readLines(answers, 1))
  list(cost = seconds, time = seconds)
}

scenario <- list(
  targetRunner = runner, instances = seq_len(args[1]) - 1, deterministic = TRUE, configurationsFile = "default.txt",
  capping = TRUE, boundMax = args[2], boundPar = 1, testType = "t-test", maxTime = args[3], seed = args[4] + 1,
  boundDigits = 3, # the default rounds each cap up to whole seconds
  minMeasurableTime = 0.001, logFile = "log.Rdata", quiet = TRUE
)
tryCatch(invisible(irace(scenario, parameters)), error = function(e) {
  if (!grepl("Insufficient budget", conditionMessage(e))) stop(e)
  message("irace refuses so small a budget, so its answer is the default")
  quit()
})

load("log.Rdata")
runs <- iraceResults$experimentLog
for (i in seq_along(iraceResults$iterationElites)) {
  winner <- iraceResults$allConfigurations[iraceResults$iterationElites[i], parameters$names]
  say("best", sum(runs[runs[, "iteration"] <= i, "time"]), unlist(winner))
}
