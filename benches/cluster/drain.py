"""A drain under a budget, beside `kubectl drain`."""

import statistics
from collections.abc import Callable

from tools import ROUNDS, drill, kubectl, lab, measure, row, stack, witness


def drains() -> None:
    def by_gameday() -> float:
        step = drill([{"service": "checkout", "rate": 20}], ["n1"])[0]["steps"][0]
        return float(step["end_s"] - step["start_s"])

    def by_kubectl() -> float:
        return measure(lab("kubectl", "drain", "n1")).seconds

    times: dict[Callable[[], float], list[float]] = {by_gameday: [], by_kubectl: []}
    fewest = 4
    for drain in [by_gameday, by_kubectl] * ROUNDS:
        stack(replicas=4, start_delay_ms=0)
        kubectl("create", "pdb", "checkout", "--selector=app=checkout", "--max-unavailable=1")
        kubectl("wait", "pdb/checkout", "--for=jsonpath={.status.disruptionsAllowed}=1")
        with witness("checkout", rate=1) as seen:
            times[drain].append(drain())
        fewest = min(fewest, *(len(change["ready"]) for change in seen["endpoints"]))
    ours, theirs = (statistics.median(each) for each in times.values())
    row(
        "Drain of 4 pods under a budget of one",
        "at most 0.6 of `kubectl drain`'s time, the budget never broken",
        f"{ours / theirs:.2f}: {ours:.1f} s against {theirs:.1f} s; never fewer than {fewest} of 4 ready",
        ours <= 0.6 * theirs and fewest >= 3,
    )
