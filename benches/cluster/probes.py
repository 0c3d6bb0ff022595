"""Probes: their clocks, their memory, and what a hundred of them cost the runner."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from fleet import hollow_kubelet
from tools import EXAMPLES, GAMEDAY, LAB, Json, background, lab, row, stack

HERE = Path(__file__).parent
IMAGE = "lab.invalid/gameday:1"
SECONDS = 60
NGINX = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 1000; }
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server { listen 127.0.0.1:8099; return 200 ok; }
}
"""


def write_playbook(path: str, targets: list[Json], **keys: Json) -> None:
    baseline = {"duration": "10s", "min_availability": "0%"}
    playbook = {"version": 1, "name": "bench", "targets": targets, "baseline": baseline}
    Path(path).write_text(json.dumps(playbook | {"steps": [{"wait": f"{SECONDS + 5}s"}]} | keys))


@contextmanager
def waiting_drill(out: str, *flags: str) -> Iterator[int]:
    """Yields the runner's process id once its `wait` has begun, and then waits for its end."""
    command = lab(GAMEDAY, "run", "bench.yaml", "--yes", "--out", out, *flags)
    with background(command) as runner:
        assert runner.stderr
        said = ""
        while "Step 1 began" not in said:
            said += runner.stderr.readline() or sys.exit(said)
        yield runner.pid
        runner.communicate(timeout=180)


def peak_mib(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def clock_errors_ms(run: str, arrivals: str, places: int) -> list[float]:
    """For each probe, how far from their slots its promptest tenth of requests arrived, on the one real clock."""
    header = json.loads(Path(run, "journal.jsonl").read_text().split("\n", 1)[0])
    pace = header["targets"][0]["pace"]
    origin = datetime.fromisoformat(header["started_at"]).timestamp() + pace["origin"] / 1e6
    period = places / pace["rate"]
    offsets: list[list[float]] = [[] for _ in range(places)]
    for source, arrived in (line.split() for line in arrivals.splitlines()):
        # Worker nK has the pods of 198.19.K.0/24, and takes the slots K - 1, K - 1 + places, and so on.
        place = int(source.split(".")[2]) - 1
        since = float(arrived) - origin - place / pace["rate"]
        if since > 0:
            offsets[place].append((since + period / 2) % period - period / 2)
    return [abs(sorted(each)[len(each) // 10]) * 1000 for each in offsets]


def clock_and_memory() -> None:
    subprocess.run([GAMEDAY, "image", "save", "gameday.tar", "--name", IMAGE], check=True)
    subprocess.run([LAB, "load", "gameday.tar"], stdout=sys.stderr, check=True)
    stack(replicas=3, start_delay_ms=0)
    # A turn of this rate does not divide the 5 s by which n3 is ahead, so that error could not hide.
    timed = {"name": "timed", "url": "http://198.18.0.1:8099/", "rate": 7, "connections": "reused", "pool": 1}
    write_playbook("bench.yaml", [timed, {"service": "checkout", "rate": 600}])
    with background(lab(sys.executable, str(HERE / "arrivals.py"))) as server:
        with waiting_drill("run", "--image", IMAGE) as runner:
            time.sleep(SECONDS)
            agents = subprocess.check_output(["pgrep", "-f", "^/usr/local/bin/gameday agent"], text=True).split()
            memory, runners = max(map(peak_mib, agents)), peak_mib(runner)
        server.terminate()
        arrivals = server.communicate()[0]

    probes = json.loads(Path("run/result.json").read_text())["targets"][0]["probes"]
    stated = max(probe["clock_error_ms"] for probe in probes)
    errors = clock_errors_ms("run", arrivals, len(probes))
    measured = f"{', '.join(f'{it:.2f}' for it in errors)} ms, the requests' way included; {stated:.2f} ms was stated"
    row("The clocks of three probes, the last 5 s ahead", "within 2 ms", measured, max(*errors, stated) < 2)
    measured = f"{memory:.1f} MiB; its runner has {runners:.1f} MiB"
    row("A probe's memory at 200 requests a second", "under 20 MiB", measured, memory < 20)


def runner_cost(out: str, *flags: str) -> tuple[float, float, Json]:
    """The share of a core and the memory that a runner takes while it waits, and its one target."""
    with waiting_drill(out, *flags) as runner:
        before = cpu_s(runner)
        time.sleep(SECONDS)
        cores, memory = (cpu_s(runner) - before) / SECONDS, peak_mib(runner)
    return cores, memory, json.loads(Path(out, "result.json").read_text())["targets"][0]


def streams() -> None:
    subprocess.run(lab(str(EXAMPLES / "hollow"), "nodes", "100"), check=True)
    target = {"name": "nginx", "url": "http://127.0.0.1:8099/", "rate": 20_000, "connections": "reused", "pool": 4}
    hollow = "lab.invalid/hollow"
    probes = {"max": 100, "node_selector": {hollow: "true"}, "tolerations": [{"key": hollow, "operator": "Exists"}]}
    lab_folder = Path("/var/lib/k8s-lab", os.environ["LAB_NAME"])
    Path("kubeconfig").write_text((lab_folder / "kubeconfig").read_text().replace(":6443", ":6444"))
    Path("nginx.conf").write_text(NGINX)
    write_playbook("playbook.yaml", [target])
    nginx = lab("nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr")
    front = lab(sys.executable, str(HERE / "attach.py"), GAMEDAY, ".", str(lab_folder))
    with hollow_kubelet(), background(nginx), background(front) as attach:
        assert attach.stdout
        attach.stdout.readline()
        write_playbook("bench.yaml", [target], probes=probes)
        cores, memory, result = runner_cost("probed", "--image", IMAGE, "--kubeconfig", "kubeconfig")
        write_playbook("bench.yaml", [target | {"pool": 100, "timeout": "500ms"}])
        alone, _, _ = runner_cost("alone")

    blind = result["unmeasured"] / (result["sent"] + result["unmeasured"])
    journal = Path("probed/journal.jsonl").stat().st_size / (1 << 20)
    measured = (
        f"{cores:.2f} of a core, {memory:.0f} MiB, and {journal:.0f} MiB of journal for {result['sent']:,} requests, "
        f"with {blind:.2%} unmeasured; sending them itself takes it {alone:.2f}"
    )
    is_met = cores <= 0.25 and len(result["probes"]) == 100
    row("A runner with 100 probe processes, at 20,000 requests a second", "a quarter of a core", measured, is_met)
