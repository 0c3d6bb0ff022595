"""Prints the load generator's rows of the performance table. `benches/run` calls it."""

import os
import sys

import exactness
import footprint
import speed
from tools import CLIENT_CORE, SERVER_CORE

BENCHMARKS = {
    "cpu": speed.cpu,
    "http2": speed.multiplexed_cpu,
    "rate": speed.highest_rate,
    "lateness": exactness.lateness,
    "edges": exactness.edges,
    "silence": footprint.silence,
    "journal": footprint.journal,
    "memory": footprint.memory,
}

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := [name for name in names if name not in BENCHMARKS]:
    sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(BENCHMARKS)}")
if SERVER_CORE == CLIENT_CORE:
    sys.exit("the benchmarks need two cores")
os.sched_setaffinity(0, {SERVER_CORE})
for name in names:
    print(f"{name}:", file=sys.stderr, flush=True)
    for row in BENCHMARKS[name]():
        print(row, flush=True)
