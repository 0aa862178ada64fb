"""A wrapper whose runtime is known: the best configuration is a=3, b=y. It logs each call that it finishes."""

import os
import sys
import time

instance, cutoff, *words = sys.argv[1:]
values = dict(zip(words[::2], words[1::2], strict=True))
runtime = float(os.environ.get("SCALE", 0.01)) * (1 + abs(int(values["-a"]) - 3) + (values["-b"] != "y"))
time.sleep(float(os.environ.get("START_UP", 0)) + runtime)
with open("calls.log", "a") as log:
    log.write(" ".join([instance, *words]) + "\n")
print(f"#%# RamParIls #%# SAT, {runtime}, 1")
