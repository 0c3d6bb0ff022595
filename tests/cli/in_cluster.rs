//! `init`, `run --in-cluster` and `fetch` on the scripted API server. The tests play the part of the Job's pod.

use std::fs;
use std::io::Write;
use std::process::Command;

use apiserver::manifests::{cluster, deployment, namespaced, node, patched, service};
use apiserver::{ApiServer, Fate, Loopback, Timers};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tempfile::TempDir;

const PLAYBOOK: &str = "
version: 1
name: checkout
targets: [{service: checkout, headers: {Authorization: {env: TOKEN}}}]
steps: [drain: {nodes: n1}]
";

/// A scripted cluster, and a folder from which to call it.
struct Laptop {
    server: Loopback,
    folder: TempDir,
}

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Laptop {
    fn new(manifests: Vec<Value>) -> Self {
        let server = Loopback::start(Timers::default(), manifests);
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("kubeconfig"), server.kubeconfig(&json!({}))).unwrap();
        fs::write(folder.path().join("p.yaml"), PLAYBOOK).unwrap();
        Self { server, folder }
    }

    fn gameday(&self, args: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gameday"));
        command.args(args.split(' ')).current_dir(&self.folder).env_clear();
        let output =
            command.env("KUBECONFIG", "kubeconfig").env("TOKEN", "hunter2").env("USER", "sre").output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs the playbook as a Job that has archived this run, and is gone, by the first look at it.
    fn run_in_cluster(&self, journal: String, end: Value) -> Outcome {
        let server = ApiServer::clone(&self.server);
        self.server.script(move |call| {
            if call.is("get", "jobs")
                && let Some(job) = server.list("jobs").first()
            {
                archive(&server, job["metadata"]["uid"].as_str().unwrap(), &journal, &end);
                server.delete("jobs", &format!("default/{}", call.name()));
            }
            Fate::Serve
        });
        self.gameday("run p.yaml --yes --seed 1 --out run --in-cluster --image gameday:1 --image-pull-secret pull")
    }

    fn objects_left(&self) -> usize {
        let made = "clusterroles clusterrolebindings roles rolebindings serviceaccounts secrets jobs configmaps";
        made.split(' ').map(|resource| self.server.list(resource).len()).sum()
    }
}

/// The journal of a drill that failed, as a pod would have written it.
fn failed_drill() -> String {
    include_str!("../fixtures/format-1/stacked/journal.jsonl").replace(r#""in_cluster":false"#, r#""in_cluster":true"#)
}

fn ended(exit: u8, message: &str) -> Value {
    json!({"exit": exit.to_string(), "message": message, "by": "runner"})
}

/// Stores a run in format 1, with its journal in pieces.
fn archive(server: &ApiServer, uid: &str, journal: &str, end: &Value) {
    let part = |suffix: &str, data: &Value, binary: Value| {
        let name = format!("gameday-run-{uid}-{suffix}");
        let metadata = json!({"name": name, "namespace": "default", "labels": {"gameday.dev/run": uid}});
        server.apply(json!({"kind": "ConfigMap", "metadata": metadata, "data": data, "binaryData": binary}));
    };
    part("start", &json!({"format": "1", "job": "a-job", "playbook.yaml": "version: 1\n"}), json!({}));
    for (index, piece) in journal.as_bytes().chunks(10_000).enumerate() {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(piece).unwrap();
        let offset = (index * 10_000).to_string();
        let packed = BASE64_STANDARD.encode(packer.finish().unwrap());
        part(&offset, &json!({"offset": offset}), json!({"journal.gz": packed}));
    }
    part("end", end, json!({}));
}

#[test]
fn a_run_in_the_cluster_makes_these_objects_and_removes_them() {
    let laptop = Laptop::new(cluster());
    let outcome = laptop.run_in_cluster(String::new(), ended(3, "outside the window"));
    assert!(outcome.code == 3 && outcome.stderr.ends_with("gameday: outside the window\n"), "{}", outcome.stderr);
    assert_eq!(laptop.objects_left(), 0);

    let writes = laptop.server.calls(|call| {
        call.is_write() && !matches!(call.resource().as_str(), "selfsubjectaccessreviews" | "configmaps")
    });
    let mut sent = String::new();
    for call in writes.iter().map(|logged| &logged.call) {
        sent += &format!("# {} {}\n{}", call.method, call.path, serde_yaml::to_string(&call.body).unwrap());
    }
    let body_of = |resource| &writes.iter().find(|logged| logged.call.is("create", resource)).unwrap().call.body;
    let secret = body_of("secrets");
    let assignment: Value = serde_json::from_str(secret["stringData"]["assignment.json"].as_str().unwrap()).unwrap();
    for (varying, placeholder) in [
        (&secret["metadata"]["name"], "NAME"),
        (&secret["metadata"]["ownerReferences"][0]["uid"], "UID"),
        (&assignment["operator"], "OPERATOR"),
    ] {
        sent = sent.replace(varying.as_str().unwrap(), placeholder);
    }
    insta::assert_snapshot!(sent);
}

#[test]
fn a_run_in_the_cluster_ends_with_its_folder_and_its_exit_code() {
    let laptop = Laptop::new(cluster());
    let outcome = laptop.run_in_cluster(failed_drill(), ended(1, ""));
    assert!(outcome.code == 1 && outcome.stdout.ends_with("Report: run/report.md\n"), "{}", outcome.stderr);
    assert_eq!(fs::read_to_string(laptop.folder.path().join("run/journal.jsonl")).unwrap(), failed_drill());
    assert_eq!(laptop.objects_left(), 0);
}

#[test]
fn a_pod_that_only_a_sidecar_keeps_running_is_deleted_so_that_the_job_goes_on() {
    let laptop = Laptop::new(cluster());
    let (server, mut looks) = (ApiServer::clone(&laptop.server), 0);
    laptop.server.script(move |call| {
        let Some(job) = server.list("jobs").pop() else { return Fate::Serve };
        let [name, uid] = ["name", "uid"].map(|key| job["metadata"][key].as_str().unwrap());
        looks += 1;
        if looks == 1 {
            let containers = json!([
                {"name": "gameday", "state": {"terminated": {"exitCode": 137}}},
                {"name": "mesh", "state": {"running": {}}},
            ]);
            let metadata = json!({"labels": {"batch.kubernetes.io/controller-uid": uid}});
            let status = json!({"phase": "Running", "containerStatuses": containers});
            server.apply(patched(
                apiserver::manifests::pod("runner", "unscripted"),
                json!({"metadata": metadata, "status": status}),
            ));
        } else if call.is("delete", "pods") && call.name() == "runner" {
            archive(&server, uid, &failed_drill(), &ended(1, ""));
            server.delete("jobs", &format!("default/{name}"));
        } else if looks > 100 {
            // The pod was not deleted, and the test is to fail without hanging.
            server.delete("jobs", &format!("default/{name}"));
        }
        if server.list("jobs").is_empty() {
            server.patch("pods", "default/runner", json!({"status": {"phase": "Failed"}}));
        }
        Fate::Serve
    });
    let outcome = laptop.gameday("run p.yaml --yes --out run --in-cluster --image gameday:1");
    assert_eq!(outcome.code, 1, "{}", outcome.stderr);
}

#[test]
fn a_run_that_cannot_be_read_stays_in_the_cluster() {
    let laptop = Laptop::new(cluster());
    let outcome = laptop.run_in_cluster("not a journal\n".into(), ended(0, ""));
    assert!(outcome.code == 5 && outcome.stderr.contains("the run is still in the cluster"), "{}", outcome.stderr);
    assert_eq!((laptop.server.list("configmaps").len(), laptop.objects_left()), (3, 3));
}

#[test]
fn a_job_that_cannot_be_made_leaves_no_role_behind() {
    let laptop = Laptop::new(cluster());
    laptop.server.script(|call| if call.is("create", "jobs") { Fate::Fail(403) } else { Fate::Serve });
    let outcome = laptop.gameday("run p.yaml --yes --in-cluster --image gameday:1");
    assert!(outcome.code == 3 && outcome.stderr.contains("cannot make the drill's Job"), "{}", outcome.stderr);
    assert_eq!(laptop.objects_left(), 0);
}

#[test]
fn fetch_copies_a_run_once_and_deletes_it_only_when_its_job_is_over() {
    let laptop = Laptop::new(vec![namespaced("Job", "a-job", json!({}))]);
    let job = laptop.server.get("jobs", "default/a-job").unwrap();
    archive(&laptop.server, job["metadata"]["uid"].as_str().unwrap(), &failed_drill(), &ended(1, ""));
    let line = "reports/20261225T122738Z-checkout-drain: fail";

    let first = laptop.gameday("fetch --delete");
    assert_eq!((first.code, first.stdout), (0, format!("{line}\n")));
    assert!(first.stderr.contains("has not ended yet") && !laptop.server.list("configmaps").is_empty());

    let failed = json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}});
    laptop.server.patch("jobs", "default/a-job", failed);
    assert_eq!(laptop.gameday("fetch --delete").stdout, format!("{line} (already here)\n"));
    assert!(laptop.server.list("configmaps").is_empty());
}

#[test]
fn init_chooses_a_gateway_route_that_works() {
    let headless = patched(service("checkout"), json!({"spec": {"clusterIP": "None"}}));
    let laptop = Laptop::new(vec![node("n1"), headless, deployment("checkout", 1)]);
    // The scripted server stands in for the Gateway too.
    let port: u16 = laptop.server.url.rsplit(':').next().unwrap().parse().unwrap();
    let gateway = namespaced("Gateway", "edge", json!({"listeners": [{"protocol": "HTTP", "port": port}]}));
    laptop.server.apply(patched(gateway, json!({"status": {"addresses": [{"value": "127.0.0.1"}]}})));
    let path = "/services/default/checkout";
    let rule = json!({"matches": [{"path": {"value": path}}], "backendRefs": [{"name": "checkout", "port": 1}]});
    laptop.server.apply(namespaced("HTTPRoute", "shop", json!({"parentRefs": [{"name": "edge"}], "rules": [rule]})));

    let outcome = laptop.gameday("init --service checkout");
    assert!(outcome.code == 0 && outcome.stderr.contains("uses HTTPRoute default/shop"), "{}", outcome.stderr);
    let playbook: Value = serde_yaml::from_str(&outcome.stdout).unwrap();
    assert_eq!(playbook["targets"][0]["url"], format!("{}{path}", laptop.server.url));
    let system = laptop.server.get("namespaces", "kube-system").unwrap();
    assert_eq!(playbook["safety"]["cluster_uid"], system["metadata"]["uid"]);

    let missing = laptop.gameday("init --service cart");
    assert!(missing.code == 3 && missing.stderr.contains("that namespace has: checkout"), "{}", missing.stderr);
}
