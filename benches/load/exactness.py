"""How closely the schedule is kept, and how true the edges of gaps are."""

import random
from collections.abc import Iterator
from datetime import datetime

import dialects
import stalls
from dialects import Dialect
from scripted import Kind, Outage, Server
from tools import Row, nginx, note, probe, scratch, start_probe

RATE = 1000
LENGTHS_S = [0.01] * 5 + [0.1] * 3 + [1, 10]
QUIET_S = 0.4


def lateness() -> Iterator[Row]:
    with nginx() as url:
        result = probe(url, RATE, 20).json
    late = result["lateness_ms"]
    measured = f"p99 {late['p99']:.2f} ms, max {late['max']:.2f} ms; {result['unmeasured']} slots unmeasured"
    yield Row("Send lateness at 1,000/s", "p99 under 2 ms", measured, late["p99"] < 2 and not result["unmeasured"])


def observe(dialect: Dialect, kind: Kind) -> tuple[list[Outage], list[Outage], list[Outage]]:
    """The outages that a server had, the gaps that gameday saw, and the machine's stalls."""
    outages, phase = [], random.Random(1)
    seconds = sum(LENGTHS_S) + QUIET_S * len(LENGTHS_S) + 1
    # The watchers are forked first, so that they hold none of the server's sockets.
    with stalls.noted(seconds) as stalled, scratch() as folder:
        server = Server(dialect)
        flags = ("--timeout=500ms", "--gap-merge=200ms", *dialect.flags)
        client = start_probe(server.url, RATE, seconds, folder / "record", *flags)
        server.serve(0.5)
        for length in LENGTHS_S:
            outages.append(server.fail(kind, length))
            server.serve(QUIET_S + phase.random() / RATE)
        server.serve(1.5)
        result = client.finish().json
    origin = datetime.fromisoformat(result["started_at"]).timestamp()
    gaps = [Outage(origin + gap["start_s"], origin + gap["start_s"] + gap["duration_s"]) for gap in result["gaps"]]
    return outages, gaps, stalled


def overlap(one: Outage, other: Outage) -> bool:
    return one.start < other.end and other.start < one.end


def edges() -> Iterator[Row]:
    yield from map(edges_in, dialects.ALL)


def edges_in(dialect: Dialect) -> Row:
    errors: list[float] = []
    # The same, less the time between the two edges for which the machine stood still.
    net_errors: list[float] = []
    missed = invented = 0
    for kind in Kind:
        outages, gaps, stalled = observe(dialect, kind)
        pairs = [(outage, gap) for outage in outages for gap in gaps if overlap(outage, gap)]
        spans = [Outage(*sorted(it)) for real, gap in pairs for it in ((real.start, gap.start), (real.end, gap.end))]
        off = [round((span.end - span.start) * RATE, 2) for span in spans]
        net = [round(running_s(span, stalled) * RATE, 2) for span in spans]
        note(f"{dialect.name}, {kind.value}: edges off by {off} slots, and less {len(stalled)} stalls by {net}")
        errors += off
        net_errors += net
        missed += sum(not any(overlap(outage, gap) for gap in gaps) for outage in outages)
        invented += sum(not any(overlap(outage, gap) for outage in outages) for gap in gaps)
    worst, worst_net = max(errors, default=float("inf")), max(net_errors, default=float("inf"))
    return Row(
        f"Gap edges at 1,000/s, {dialect.name}",
        "within 2 slots, stalls apart; no total outage missed, none invented",
        f"within {worst_net:.1f} slots, or {worst:.1f} with stalls; {missed} of {len(Kind) * len(LENGTHS_S)} missed, "
        f"{invented} invented",
        worst_net <= 2 and not missed and not invented,
    )


def running_s(span: Outage, stalled: list[Outage]) -> float:
    """The part of a span in which both cores ran."""
    running, reached = 0.0, span.start
    for stall in sorted((stall for stall in stalled if overlap(stall, span)), key=lambda stall: stall.start):
        running += max(0, stall.start - reached)
        reached = max(reached, stall.end)
    return running + max(0, span.end - reached)
