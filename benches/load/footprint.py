"""Memory and disk, in long runs and against a silent target."""

import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripted import Kind, Server
from tools import GAMEDAY, Client, Row, nginx, note, scratch, start_probe, unmeasured

# What `--record` is sampled for, in each third of the hour.
SAMPLE_S = 10
THIRD_S = 1200
RATE = 1000


def silence() -> Iterator[Row]:
    for mode in ("fresh", "reused"):
        # It never accepts: the first connections go unanswered, and later ones have their SYN dropped.
        with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener, scratch() as folder:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            client = start_probe(url, 5000, 21, folder / "record", "--connections", mode)
            early, late = client.peak_mib(5), client.peak_mib(20)
            result = client.finish().json
        yield Row(
            f"A silent target at 5,000/s with a timeout of 1 s, `{mode}`",
            "the schedule holds; memory is bounded by rate × timeout",
            f"{unmeasured(result):.2%} unmeasured, p99 lateness {result['lateness_ms']['p99']:.1f} ms; "
            f"{early:.0f} MiB after 5 s, {late:.0f} MiB after 20 s",
            unmeasured(result) < 0.001 and late < 1.1 * early,
        )


def memory() -> Iterator[Row]:
    with nginx() as url, scratch() as folder:
        client = start_probe(url, 2000, 601, folder / "record")
        early, late = client.peak_mib(60), client.peak_mib(600)
        result = client.finish().json
    note(f"{result['sent']} sent, {result['failed']} failed, {result['unmeasured']} unmeasured")
    measured = f"{early:.1f} MiB after 1 minute, {late:.1f} MiB after 10"
    yield Row(
        "Memory at 2,000/s", "under 40 MiB, and flat", measured, late < min(40, early + 2) and not result["failed"]
    )


def record(path: Path, failing: bool) -> list[Any]:
    server = Server()
    client = start_probe(server.url, RATE, SAMPLE_S, path, "--backend-header=X-Pod")
    if failing:
        server.fail(Kind.ONE_IN_THREE, SAMPLE_S + 1)
    else:
        server.serve(SAMPLE_S + 1)
    client.finish()
    return [json.loads(line) for line in path.read_text().splitlines()]


def shifted(batch: Any, seconds: int) -> Any:
    served = [{**served, "slice": served["slice"] + seconds * 10} for served in batch.get("served", [])]
    slots = {key: batch[key] + seconds * RATE for key in ("issued", "first")}
    return {**batch, **slots, "t": batch["t"] + seconds * 10**6, "served": served}


def hour(healthy: list[Any], failing: list[Any]) -> list[Any]:
    """Real batches over and over, among the other records of a drill that has an outage in its middle third."""
    entries = [json.loads(line) for line in (Path(__file__).parent / "hour.jsonl").read_text().splitlines()]
    for start in range(0, 3 * THIRD_S, SAMPLE_S):
        entries += [shifted(batch, start) for batch in (failing if start // THIRD_S == 1 else healthy)]
    return sorted(entries, key=lambda entry: int(entry["t"]))


def journal() -> Iterator[Row]:
    with scratch() as folder:
        entries = hour(record(folder / "healthy", False), record(folder / "failing", True))
        path = folder / "journal.jsonl"
        path.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries))
        mib = path.stat().st_size / 2**20
        del entries
        report = Client(GAMEDAY, "report", folder).finish()
        [target] = json.loads((folder / "result.json").read_text())["targets"]
    assert (
        target["windows"] and target["sent"] + target["unmeasured"] == 3 * THIRD_S * RATE and len(target["gaps"]) == 1
    ), target["gaps"]
    yield Row(
        "A journal of one hour at 1,000/s, with 20 minutes of one failure in three",
        "under 20 MiB; its report in under 2 s",
        f"{mib:.1f} MiB; {report.wall_s:.2f} s",
        mib < 20 and report.wall_s < 2,
    )
