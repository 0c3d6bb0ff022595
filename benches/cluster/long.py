"""Runs of many targets, many faults or many minutes, and the memory that they take."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleet import grow, hollow_kubelet
from tools import EXAMPLES, GAMEDAY, ROUNDS, Json, apply, kubectl, lab, measure, median, row, stack

SERVICES = 500
HOUR_S, DRAIN_EVERY_S = 3600, 300


def result_of(run: str) -> Json:
    result: Json = json.loads(Path(run, "result.json").read_text())
    if not (result["complete"] and result["restored"]) or result["stopped"]:
        raise SystemExit(f"{run} did not run to its end: {result['stopped']}")
    return result


@contextmanager
def fleet() -> Iterator[list[str]]:
    """Grows the lab, and gives the command that rehearses its upgrade."""
    with hollow_kubelet() as kubelet:
        grow(1_000, kubelet)
        kubectl("-n", "fleet", "delete", "service", *(f"app-{n}" for n in range(SERVICES - 1, 700)))
        yield lab(GAMEDAY, "rehearse", "-n", "fleet")


def plan() -> None:
    with fleet() as command:
        # With no terminal and no --yes, it ends where it would ask.
        cost = median([measure(command, codes=(2,)) for _ in range(ROUNDS)])
        if "Summary" not in Path("stderr").read_text():
            raise SystemExit(f"there was no plan:\n{Path('stderr').read_text()}")
        peer = measure(lab("kubectl", "get", "pods", "-A", "-o", "json"))
    what = f"{SERVICES} Services on 1,000 nodes with 10,000 pods"
    measured = f"{cost}; `kubectl get pods -A -o json` takes {peer}"
    row(f"The plan of a rehearsal of {what}", "under 10 s", measured, cost.seconds < 10)


def rehearsal() -> None:
    with fleet() as command:
        cost = measure([*command, "--yes", "--out", "rehearsal"], codes=(0, 1, 5))
    result = result_of("rehearsal")
    tested = len(result["targets"]) - sum(it["target"] is not None for it in result["not_tested"])
    measured = f"{cost.mib:.0f} MiB; {len(result['faults'])} drains in {cost.seconds / 60:.0f} min tested {tested}"
    row("That rehearsal", "under 300 MiB", measured, cost.mib < 300 and len(result["targets"]) == SERVICES)


def steps() -> None:
    stack(replicas=3, start_delay_ms=0)
    names = [f"checkout-{n}" for n in range(100)]
    spec = {"selector": {"app": "checkout"}, "ports": [{"port": 80, "targetPort": "http"}]}
    apply([{"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec} for name in names])
    time.sleep(15)  # for the endpoints and kube-proxy
    playbook = {
        "version": 1,
        "name": "bench",
        "targets": [{"service": name, "rate": 2} for name in names],
        "baseline": "5s",
        "steps": [{"cordon": {"nodes": ["n1"]}}, "uncordon"] * 500,
        "recovery": {"settle": "100ms"},
    }
    Path("steps.yaml").write_text(json.dumps(playbook))
    cost = measure(lab(GAMEDAY, "run", "steps.yaml", "--yes", "--out", "steps"), codes=(0, 1, 5))
    done, size = len(result_of("steps")["steps"]), Path("steps/result.json").stat().st_size / 2**20
    measured = f"{cost.mib:.0f} MiB, and a `result.json` of {size:.1f} MiB"
    row("A run of 100 targets and 1,000 steps", "under 150 MiB", measured, cost.mib < 150 and done == 1000)


def resident_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS:")) / 1024


def watch() -> None:
    subprocess.run([EXAMPLES.parent / "estate/estate", "up"], stdout=sys.stderr, check=True)
    kubectl("delete", "pdb", "ledger", "-n", "payments")
    # `time` would hide the process whose memory is read, so the shell tells its id and then becomes it.
    shell = ["time", "-qf", "%M", "-o", "peak", "sh", "-c", 'echo $$ >pid; exec "$@"', "sh"]
    command = lab(*shell, GAMEDAY, "watch", "-A", "--duration", f"{HOUR_S}s", "--out", "watch")
    samples = []
    with open("printed", "w") as printed, subprocess.Popen(command, stdout=printed, stderr=printed):
        began = time.monotonic()
        for turn in range(HOUR_S // DRAIN_EVERY_S):
            time.sleep(30)
            node = f"n{turn % 3 + 1}"
            kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data")
            time.sleep(30)
            kubectl("uncordon", node)
            time.sleep(began + (turn + 1) * DRAIN_EVERY_S - 10 - time.monotonic())
            samples.append(resident_mib(int(Path("pid").read_text())))
            print(f"after {(turn + 1) * DRAIN_EVERY_S // 60} min: {samples[-1]:.1f} MiB", file=sys.stderr)
    result = result_of("watch")
    journal, peak = Path("watch/journal.jsonl").stat().st_size / 2**20, int(Path("peak").read_text()) / 1024
    early, late = max(samples[:4]), max(samples[4:])
    row(
        f"An hour's watch of the estate's {len(result['targets'])} Services, with a drain every 5 min",
        "flat (here: after 20 min it grows by under 10%)",
        f"{early:.1f} MiB by then, {late:.1f} MiB by the end, and {peak:.0f} MiB to write the report of "
        f"{len(result['faults'])} faults; a journal of {journal:.0f} MiB",
        late < 1.1 * early and len(result["faults"]) == len(samples),
    )
