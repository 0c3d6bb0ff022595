"""Notes when a core stands still, as a virtual machine's does while its host runs another."""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from scripted import Outage
from tools import CLIENT_CORE, SERVER_CORE

TICK_S = 0.0005
LEAST_S = 0.0012


def watch(core: int, seconds: float) -> list[Outage]:
    os.sched_setaffinity(0, {core})
    stalls, last = [], time.time()
    end = last + seconds
    while last < end:
        time.sleep(TICK_S)
        now = time.time()
        if now - last > LEAST_S:
            stalls.append(Outage(last, now))
        last = now
    return stalls


@contextlib.contextmanager
def noted(seconds: float) -> Iterator[list[Outage]]:
    """A process on each core only sleeps. Once the block ends, the list holds the times that one overslept."""
    stalls: list[Outage] = []
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        watchers = [pool.submit(watch, core, seconds) for core in (SERVER_CORE, CLIENT_CORE)]
        yield stalls
        stalls += [stall for watcher in watchers for stall in watcher.result()]
