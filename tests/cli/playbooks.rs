//! `validate`, `schema`, `completions`, `schedule`, and the playbooks that ship.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DRAIN: &str = "
version: 1
name: Checkout drain
targets: [{service: shop/checkout}]
steps: [drain: {nodes: {hosting: checkout}}]
";
const WINDOW: &str = "safety: {window: {days: [tue], from: '10:00', to: '16:00', timezone: Europe/Berlin}}\n";

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

fn run(program: &str, folder: &Path, args: &[&str]) -> Outcome {
    let mut command = Command::new(program);
    let output = command.args(args).current_dir(folder).env("KUBECONFIG", "absent").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn gameday(folder: impl AsRef<Path>, args: &[&str]) -> Outcome {
    run(env!("CARGO_BIN_EXE_gameday"), folder.as_ref(), args)
}

fn schedule(playbook: &str, cron: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [("p.yaml", playbook), ("ca.pem", "a certificate"), ("both.pem", "a PRIVATE KEY hunter2")] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    gameday(&folder, &["schedule", "p.yaml", "--cron", cron, "--image", "registry.invalid/gameday:1", "-n", "ops"])
}

impl Outcome {
    #[track_caller]
    fn all(&self, kind: &str) -> Vec<Value> {
        assert_eq!(self.code, 0, "{}", self.stderr);
        let documents = serde_yaml::Deserializer::from_str(&self.stdout).map(|it| Value::deserialize(it).unwrap());
        documents.filter(|document| document["kind"] == kind).collect()
    }

    fn pod(&self) -> Value {
        self.all("CronJob")[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"].clone()
    }

    /// As `verb resource`.
    fn granted(&self) -> Vec<String> {
        let words = |list: &Value| Vec::<String>::deserialize(list).unwrap();
        let mut granted = Vec::new();
        for role in [self.all("ClusterRole"), self.all("Role")].concat() {
            for rule in role["rules"].as_array().unwrap() {
                for verb in words(&rule["verbs"]) {
                    granted.extend(words(&rule["resources"]).iter().map(|resource| format!("{verb} {resource}")));
                }
            }
        }
        granted
    }

    #[track_caller]
    fn is_refused(&self, code: i32, saying: &str) {
        assert!(self.code == code && self.stdout.is_empty() && self.stderr.contains(saying), "{}", self.stderr);
    }
}

#[test]
fn every_shipped_playbook_is_valid() {
    let files = fs::read_dir(Path::new(ROOT).join("playbooks")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.map(|path| path.to_str().unwrap().to_owned()).filter(|it| it.ends_with(".yaml")).collect();
    let outcome = gameday(ROOT, &["validate"].into_iter().chain(files.iter().map(String::as_str)).collect::<Vec<_>>());
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(outcome.stderr.lines().all(|line| line.contains("via-api-proxy")), "{}", outcome.stderr);
    assert!(files.len() > 10 && outcome.stdout.lines().count() == files.len());
}

#[test]
fn validate_warns_of_each_doubt_that_it_can_foresee_and_gives_the_way_out() {
    let validate = |keys: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("p.yaml"), DRAIN.replace("shop/checkout", &format!("shop/checkout, {keys}")))
            .unwrap();
        gameday(&folder, &["validate", "p.yaml"])
    };
    for (keys, id, way_out) in [
        ("rate: 0.1, objectives: {max_gap: 500ms}", "rate-too-low", "Raise `rate` to at least 2."),
        ("connections: reused, pool: 2", "pool-too-small", "Set `pool` to at least 7"),
        ("via: api-proxy, rate: 10", "via-api-proxy", "--image"),
    ] {
        let warned = validate(keys);
        assert!(warned.code == 0 && warned.stderr.contains(way_out), "{}", warned.stderr);
        assert_eq!(validate(&format!("{keys}, accept: [{id}]")).stderr, "");
    }
    validate("accept: [pool-to-small]").is_refused(2, "did you mean `pool-too-small`?");
    validate("accept: [damaged-journal]").is_refused(2, "cannot be accepted");
}

#[test]
fn the_manuals_whole_playbook_is_valid_and_it_names_every_key() {
    let manual = fs::read_to_string(Path::new(ROOT).join("docs/playbook.md")).unwrap();
    let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.yaml"), example).unwrap();
    let outcome = gameday(&folder, &["validate", "p.yaml"]);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));

    let mut schemas = vec![serde_json::from_str::<Value>(&gameday(ROOT, &["schema"]).stdout).unwrap()];
    while let Some(schema) = schemas.pop() {
        for key in schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys()) {
            let spellings = [format!("`{key}`"), format!("{key}:"), format!(".{key}`")];
            assert!(spellings.iter().any(|it| manual.contains(it)), "docs/playbook.md lacks `{key}`");
        }
        schemas.extend(schema.as_object().into_iter().flat_map(|it| it.values()).cloned());
        schemas.extend(schema.as_array().into_iter().flatten().cloned());
    }
}

#[test]
fn the_shipped_schema_is_current() {
    let shipped = fs::read_to_string(Path::new(ROOT).join("playbooks/playbook.schema.json")).unwrap();
    assert!(gameday(ROOT, &["schema"]).stdout == shipped, "run `gameday schema > playbooks/playbook.schema.json`");
}

#[test]
fn validate_reports_every_file_and_exits_2_for_any_bad_one() {
    let folder = tempfile::tempdir().unwrap();
    let files =
        [("typo.yaml", DRAIN.replace("steps", "stepz")), ("huge.yaml", "#".repeat(2 << 20)), ("ok.yaml", DRAIN.into())];
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let outcome = gameday(&folder, &["validate", "typo.yaml", "huge.yaml", "absent.yaml", ".", "ok.yaml"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, "ok.yaml: ok (Checkout drain: 1 target, 1 step)\n"));
    for expected in
        ["typo.yaml:5:1: stepz: unknown key; did you mean `steps`?", "larger than 1 MiB", "absent.yaml", "playbook .:"]
    {
        assert!(outcome.stderr.contains(expected), "{}", outcome.stderr);
    }
}

#[test]
fn every_command_that_takes_a_playbook_warns_of_an_ignored_key() {
    let folder = tempfile::tempdir().unwrap();
    let target = "shop/checkout, url: {env: SHOP_URL}, tls: {insecure: true}";
    fs::write(folder.path().join("p.yaml"), DRAIN.replace("shop/checkout", target)).unwrap();
    // With no kubeconfig, `plan` and `run` get as far as looking for a cluster.
    let commands = [("validate", 0), ("plan", 3), ("run --yes", 3), ("schedule --cron @daily --image i -n ops", 0)];
    for (words, code) in commands {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gameday"));
        command.args(words.split(' ')).arg("p.yaml").current_dir(&folder);
        let output = command.env("KUBECONFIG", "absent").env("SHOP_URL", "http://127.0.0.1:9/").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{words}: {said}");
        assert!(said.starts_with("warning: p.yaml:4:58: targets[0].tls: is ignored"), "{words}: {said}");
    }
}

#[test]
fn the_kubectl_plugin_is_gameday_and_completions_know_its_flags() {
    let plugin = |args| run(env!("CARGO_BIN_EXE_kubectl-gameday"), ROOT.as_ref(), args);
    assert!(plugin(&["completions", "bash"]).stdout.contains("--in-cluster"));
    plugin(&["validate", "absent.yaml"]).is_refused(2, "absent.yaml");
}

#[test]
fn a_monthly_drill_is_a_locked_down_cronjob_in_the_windows_zone() {
    let outcome = schedule(&format!("{DRAIN}{WINDOW}"), "0 11 * * TUE#1");
    let cron_job = &outcome.all("CronJob")[0];
    assert_eq!(
        (&cron_job["metadata"]["name"], &cron_job["metadata"]["namespace"]),
        (&json!("gameday-checkout-drain"), &json!("ops"))
    );
    let keys = ["schedule", "timeZone", "concurrencyPolicy", "startingDeadlineSeconds"];
    assert_eq!(json!(keys.map(|key| &cron_job["spec"][key])), json!(["0 11 * * TUE", "Europe/Berlin", "Forbid", 300]));
    let pod = outcome.pod();
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);

    let shown: Vec<_> = outcome.stderr.lines().filter_map(|line| line.strip_prefix("  Tue ")).collect();
    assert_eq!(shown.len(), 5, "{}", outcome.stderr);
    assert!(shown.iter().all(|time| ("01"..="07").contains(&&time[8..10]) && &time[11..16] == "11:00"), "{shown:?}");
    assert!(outcome.stderr.contains("on other days its pod ends at once"));
}

#[test]
fn playbooks_of_different_names_never_share_a_cronjob() {
    let name = |playbook: &str| {
        let cron_jobs = schedule(&DRAIN.replace("Checkout drain", playbook), "@daily").all("CronJob");
        cron_jobs[0]["metadata"]["name"].as_str().unwrap().to_owned()
    };
    let long = "x".repeat(50);
    for [one, other] in [["Касса", "Поиск"], [&format!("{long} a"), &format!("{long} b")]] {
        assert!(name(one) != name(other) && name(one).len() <= 52, "{}", name(one));
    }
}

#[test]
fn rights_and_grace_follow_from_the_steps() {
    let with = |step| schedule(&DRAIN.replace("drain: {nodes: {hosting: checkout}}", step), "@daily");
    let writes = |outcome: &Outcome| {
        let is_read = |right: &String| ["get ", "list ", "watch "].iter().any(|verb| right.starts_with(verb));
        let always = |right: &String| ["leases", "events", "create configmaps"].iter().any(|it| right.ends_with(it));
        let mut writes: Vec<_> = outcome.granted().into_iter().filter(|it| !is_read(it) && !always(it)).collect();
        writes.sort();
        writes
    };
    let drain = schedule(DRAIN, "@daily");
    assert_eq!(writes(&drain), ["create pods/eviction", "patch nodes"]);
    assert!(!drain.granted().iter().any(|right| right.contains("secrets") || right.contains('*')));
    assert_eq!(writes(&with("delete_node: {nodes: n1}")), ["delete nodes"]);
    assert_eq!(writes(&with("scale: {workload: shop/deploy/checkout, replicas: 5}")), ["patch deployments/scale"]);

    let kill = with("kill: {nodes: n1, command: [cloud, stop], undo: [cloud, start], timeout: 1m, ready_timeout: 9m}");
    assert_eq!(writes(&kill), [""; 0]);
    assert_eq!(kill.pod()["terminationGracePeriodSeconds"], 180 + 600);
    assert!(kill.stderr.contains("must also hold cloud"), "{}", kill.stderr);
}

#[test]
fn the_pod_keeps_off_what_the_playbook_names_in_words_that_kubectl_reads_as_text() {
    let steps = "drain: {nodes: [n1]}, drain: {nodes: {zone: b, count: all}}, drain: {nodes: {labels: {spot: yes}}}";
    let outcome = schedule(&DRAIN.replace("drain: {nodes: {hosting: checkout}}", steps), "@daily");
    let affinity = &outcome.pod()["affinity"]["nodeAffinity"];
    let not = |key, value| json!([{"key": key, "operator": "NotIn", "values": [value]}]);
    assert_eq!(
        affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        json!([{"matchFields": not("metadata.name", "n1"), "matchExpressions": not("topology.kubernetes.io/zone", "b")}])
    );
    assert_eq!(
        affinity["preferredDuringSchedulingIgnoredDuringExecution"][0]["preference"]["matchExpressions"],
        not("spot", "yes")
    );
    assert!(outcome.stdout.contains("- \"yes\"\n"));
}

#[test]
fn secrets_stay_out_of_the_manifests() {
    let target = |keys| DRAIN.replace("shop/checkout", &format!("shop/checkout, {keys}")) + "# hunter2\n";
    let keys =
        "scheme: https, tls: {ca: ca.pem, cert: both.pem, key: both.pem}, headers: {Authorization: {env: TOKEN}}";
    let outcome = schedule(&target(keys), "@daily");
    assert!(!outcome.stdout.contains("hunter2"));
    assert_eq!(outcome.all("ConfigMap")[0]["data"]["target-0-ca.pem"], "a certificate");
    assert_eq!(outcome.pod()["containers"][0]["env"][3]["valueFrom"]["secretKeyRef"]["key"], "TOKEN");
    let command = "secret generic gameday-checkout-drain --from-literal=TOKEN=\"$TOKEN\" ";
    assert!(
        outcome.stderr.contains(command) && outcome.stderr.contains("target-0-key.pem=both.pem"),
        "{}",
        outcome.stderr
    );

    let literal = schedule(&target("headers: {Authorization: Bearer hunter2}"), "@daily");
    literal.is_refused(2, "{env: NAME}");
    assert!(!literal.stderr.contains("hunter2"));
}

#[test]
fn a_schedule_that_could_never_drill_is_refused() {
    let windowed = format!("{DRAIN}{WINDOW}");
    schedule(&windowed, "0 16 * * TUE").is_refused(2, "never falls inside safety.window");
    schedule(&windowed, "0 11 * * WED#1").is_refused(2, "never falls inside safety.window");
    assert!(schedule(&windowed, "0 11 * * *").stderr.contains("will be refused"));
    schedule(&format!("{DRAIN}safety: {{context: prod}}"), "@daily").is_refused(3, "safety.cluster_uid");
}
