"""Called as: wrapper.py INSTANCE CUTOFF -name value ..."""

import subprocess
import sys
import time

instance, cutoff, *words = sys.argv[1:]
params = {name[1:]: value for name, value in zip(words[::2], words[1::2], strict=True)}

# Put your solver here, for example:
# command = ["my-solver", *(f"--{name}={value}" for name, value in params.items()), instance]
command = ["sleep", str(0.02 + abs(float(params["decay"]) - 0.8))]

began = time.monotonic()
try:
    solver = subprocess.run(command, timeout=float(cutoff), stdout=subprocess.DEVNULL, check=False)
    status = "OK" if solver.returncode == 0 else "CRASHED"
except subprocess.TimeoutExpired:
    status = "TIMEOUT"

# Status, runtime in seconds, and a quality to minimise under `run_obj: quality`.
print(f"#%# RamParIls #%# {status}, {time.monotonic() - began:.4f}, 0")
