"""Usage: wrapper.py INSTANCE CUTOFF -name value ...   Reports the CPU seconds of the solve."""

import os
import signal
import sys
import threading
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would count as our CPU time
import highspy

instance, cutoff, *words = sys.argv[1:]
options = {"output_flag": "false", "threads": "1", "mip_rel_gap": "0"}
options.update((name[1:], value) for name, value in zip(words[::2], words[1::2], strict=True))

solver = highspy.Highs()
for name, value in options.items():
    if solver.setOptionValue(name, value) != highspy.HighsStatus.kOk:
        sys.exit(f"HiGHS rejects {name}={value}")
if solver.readModel(instance) == highspy.HighsStatus.kError:
    sys.exit(f"HiGHS cannot read {instance}")


def out_of_time(*_):
    print(f"#%# RamParIls #%# TIMEOUT, {cutoff}, 0", flush=True)
    os._exit(0)


# HiGHS's own time_limit is wall time and fires falsely on a busy machine: count CPU time instead.
signal.signal(signal.SIGPROF, out_of_time)
signal.setitimer(signal.ITIMER_PROF, float(cutoff))
start = time.process_time()
solve = threading.Thread(target=solver.run)
solve.start()
while solve.is_alive():
    solve.join(0.02)  # wake up so that the signal handler can run
signal.setitimer(signal.ITIMER_PROF, 0)
seconds = time.process_time() - start

outcome = solver.getModelStatus()
if outcome == highspy.HighsModelStatus.kOptimal:
    print(f"#%# RamParIls #%# OK, {seconds:.5f}, {-solver.getObjectiveValue():.0f}")
else:
    sys.exit(f"HiGHS ended with {outcome}")
