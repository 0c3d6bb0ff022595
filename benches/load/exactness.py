"""How closely the schedule is kept, and how true the edges of gaps are."""

import os
import random
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import dialects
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


def observe(dialect: Dialect, kind: Kind) -> tuple[list[Outage], list[Outage]]:
    """The outages that a server had, and the gaps that gameday saw."""
    server, outages, phase = Server(dialect), [], random.Random(1)
    seconds = sum(LENGTHS_S) + QUIET_S * len(LENGTHS_S) + 1
    with scratch() as folder:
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
    return outages, gaps


def stolen_s() -> float:
    """The CPU time that a virtual machine's host has withheld. It stalls the scripted server too."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def overlap(one: Outage, other: Outage) -> bool:
    return one.start < other.end and other.start < one.end


def edges() -> Iterator[Row]:
    yield from map(edges_in, dialects.ALL)


def edges_in(dialect: Dialect) -> Row:
    errors: list[float] = []
    missed = invented = 0
    stolen_before, began = stolen_s(), time.monotonic()
    for kind in Kind:
        outages, gaps = observe(dialect, kind)
        pairs = [(outage, gap) for outage in outages for gap in gaps if overlap(outage, gap)]
        off = [
            (round((gap.start - real.start) * RATE, 2), round((gap.end - real.end) * RATE, 2)) for real, gap in pairs
        ]
        note(f"{dialect.name}, {kind.value}: edges off by {off} slots")
        errors += [abs(slots) for pair in off for slots in pair]
        missed += sum(not any(overlap(outage, gap) for gap in gaps) for outage in outages)
        invented += sum(not any(overlap(outage, gap) for outage in outages) for gap in gaps)
    stolen = (stolen_s() - stolen_before) / (time.monotonic() - began) / 2
    worst = max(errors, default=float("inf"))
    return Row(
        f"Gap edges at 1,000/s, {dialect.name}",
        "within 2 slots; no total outage missed, none invented",
        f"within {worst:.1f} slots; {missed} of {len(Kind) * len(LENGTHS_S)} missed, {invented} invented"
        f"; {stolen:.1%} stolen",
        worst <= 2 and not missed and not invented,
    )
