"""Audits and a drill of a large cluster."""

import json
import re
from datetime import datetime
from pathlib import Path

from fleet import grow, hollow_kubelet
from tools import GAMEDAY, ROUNDS, Cost, Json, drill, kubectl, lab, measure, median, row, stack, witness

KINDS = "pods,deploy,rs,pdb,svc,endpointslices,endpoints"


def audit(pods: int) -> tuple[Cost, Cost]:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(measure(lab(GAMEDAY, "audit", "-A", "--json"), "audit.json"))
        theirs.append(measure(lab("kubectl", "get", "pods", "-A", "-o", "json")))
    check_audit(pods)
    return median(ours), median(theirs)


def check_audit(pods: int) -> None:
    audited = sum(
        it["ready"] for it in json.loads(Path("audit.json").read_text())["workloads"] if it["name"] != "checkout"
    )
    if audited != pods:
        raise SystemExit(f"the audit saw {audited} ready pods, not {pods}")


def errors_ms(result: Json, target: int, seen: Json) -> list[float]:
    """How far a target's recovery, and the edges of its longest gap if it had an outage, are from the witness's."""
    started = datetime.fromisoformat(result["started_at"]).timestamp()
    figures = result["targets"][target]
    restored = started + result["faults"][0]["start_s"] + figures["convergence"][0]["restored_s"]
    pairs = [(restored, seen["endpoints"][-1]["at"])]
    if figures["convergence"][0]["ready_min"] == 0:
        gap = max(figures["gaps"], key=lambda it: it["duration_s"])
        window = max(seen["windows"], key=lambda it: it["seconds"])
        pairs.append((started + gap["start_s"], window["start"]))
        pairs.append((started + gap["start_s"] + gap["duration_s"], window["start"] + window["seconds"]))
    return [abs(ours - theirs) * 1000 for ours, theirs in pairs]


def small_drill() -> float:
    stack(replicas=3, start_delay_ms=5000)
    with witness("checkout", rate=200) as seen:
        result, _ = drill([{"service": "checkout", "rate": 200}], ["n1"])
    return max(errors_ms(result, 0, seen))


def large_drill(small_ms: float) -> None:
    stack(replicas=3, start_delay_ms=5000)
    node = kubectl("-n", "fleet", "get", "pods", "-l", "app=big", "-o", "jsonpath={.items[0].spec.nodeName}")
    targets = [{"service": "checkout", "rate": 200}, {"service": "fleet/big", "rate": 100}]
    with witness("checkout", rate=200) as checkout, witness("big", rate=1, namespace="fleet") as big:
        result, cost = drill(targets, ["n1", node])
    gap_ms, big_ms = max(errors_ms(result, 0, checkout)), max(errors_ms(result, 1, big))
    endpoints = result["targets"][1]["convergence"][0]["wanted"]
    row(
        f"A drill in that cluster, with a Service of {endpoints:,} endpoints",
        "as exact as in the small one (here: within 50 ms of it); under 150 MiB",
        f"gap edges and recovery within {gap_ms:.0f} ms of the witness's ({small_ms:.0f} ms in the small one), "
        f"the large Service's recovery within {big_ms:.0f} ms; {cost.mib:.0f} MiB",
        max(gap_ms, big_ms) <= small_ms + 50 and cost.mib < 150,
    )


def multiply(form: str) -> Path:
    """The cluster as kubectl saves it, with its nodes five times over and its workloads fifteen."""
    head, between, tail = ('{"items": [', ",", "]}") if form == "json" else ("items:\n", "", "")

    def items(*args: str) -> str:
        listed = kubectl("get", *args, "-o", form)
        if form == "json":
            return listed[listed.index("[") + 1 : listed.rindex("]")]
        return listed[listed.index("\n- ") + 1 : listed.rindex("kind: List")]

    nodes, fleet = items("nodes", "-l", "lab.invalid/hollow"), items(KINDS, "-n", "fleet")
    path = Path(f"cluster.{form}")
    with path.open("w") as file:
        file.write(head)
        for copy in range(15):
            text = (nodes + between if copy < 5 else "") + fleet.replace("fleet", f"fleet-{copy}")
            file.write((between if copy else "") + re.sub(r"(?<=[ \"])h\d+\b", rf"\g<0>-{copy % 5}", text))
        file.write(tail)
    return path


def saved() -> None:
    for form in ["json", "yaml"]:
        path = multiply(form)
        cost = measure([GAMEDAY, "audit", "--from", str(path), "--json"], "audit.json")
        check_audit(150_000)
        size = f"{path.stat().st_size / 2**20:,.0f} MiB of {form.upper()}"
        row(f"`audit --from` of 5,000 nodes and 150,000 pods, {size}", "under 30 s", str(cost), cost.seconds < 30)
        path.unlink()


def audits(tenth: Cost) -> None:
    ours, theirs = audit(10_000)
    row(
        "`audit -A` of 1,000 nodes and 10,000 pods",
        "no slower than `kubectl get pods -A -o json`, in 0.25 of its memory",
        f"{ours.seconds / theirs.seconds:.2f} of its time, {ours.mib / theirs.mib:.2f} of its memory: "
        f"{ours} against {theirs}",
        ours.seconds <= theirs.seconds and ours.mib <= theirs.mib / 4,
    )
    growth = ours.seconds / tenth.seconds
    row(
        "The same, against a tenth of that size",
        "near-linear (here: at most 15 times)",
        f"{growth:.1f} times {tenth.seconds:.2f} s",
        growth <= 15,
    )


def large_cluster() -> None:
    small_ms = small_drill()
    with hollow_kubelet() as kubelet:
        grow(100, kubelet)
        tenth, _ = audit(1_000)
        grow(1_000, kubelet)
        audits(tenth)
        large_drill(small_ms)
    saved()
