//! Comparisons, rounds and notifications, from real drills.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use rustix::process::Signal;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};

use crate::harness::{Lab, wait_until, workload};

const DRAIN: &str = "\
version: 1
name: evidence
targets: [{service: checkout, rate: 200}]
baseline: 2s
steps: [{drain: {nodes: {hosting: checkout}}}]
recovery: {settle: 2s, timeout: 1m}
objectives: {max_gap: 4s}
";

#[test]
fn a_second_drain_of_scattered_pods_is_no_fix_and_a_spread_rule_is_one() {
    let lab = Lab::shared();
    lab.deploy(&workload("stacked"));
    lab.drill(DRAIN, "first", 1);
    lab.drill(DRAIN, "second", 0);

    let luck = lab.gameday(&["compare", "first", "second", "--json"]).expect(5).json();
    assert_eq!((&luck["figures_say"], &luck["changes"]), (&json!("better"), &json!([])), "{luck}");
    assert_eq!(luck["exposure"][0]["before"]["affected"], 3);
    lab.gameday(&["compare", "first", "second"]).expect(5).says("Its configuration is the same");

    lab.kubectl(&["delete", "deployment", "checkout", "--cascade=foreground"]);
    lab.deploy(&workload("fixed"));
    lab.drill(DRAIN, "third", 0);
    let fix = lab.gameday(&["compare", "first", "third"]).expect(0).says("BETTER");
    fix.says("what changed: spread rules, disruption budget, pod template").says("budget.checkout.minAvailable");
    lab.gameday(&["compare", "third", "first"]).expect(1).says("WORSE");

    for run in ["first", "third"] {
        assert_eq!(lab.gameday(&["report", run]).expect(0).stdout, lab.read(&format!("{run}/report.md")));
        assert_eq!(lab.gameday(&["report", run, "--format", "json"]).expect(0).json(), lab.result(run));
    }
}

#[test]
fn rounds_choose_nodes_afresh_and_one_miss_fails_them_all() {
    let lab = Lab::shared();
    lab.deploy(&workload("stacked"));
    lab.gameday(&["run", &lab.write("drain.yaml", DRAIN), "--yes", "--repeat", "2", "--out", "twice"]).expect(1);

    let result = lab.result("twice");
    let (rounds, faults) = (&result["rounds"], &result["targets"][0]["convergence"]);
    assert_eq!([&rounds[0]["met"], &rounds[1]["met"]], [false, true], "{rounds}");
    assert_eq!((&rounds[0]["nodes"], &faults[0]["placement_before"]), (&json!(["n1"]), &json!({"n1": 3})));
    let second_node = rounds[1]["nodes"][0].as_str().unwrap();
    assert_eq!(faults[1]["placement_before"][second_node], 2, "{faults}");
    let report = lab.read("twice/report.md");
    assert!(report.contains("1 of 2 rounds met every objective") && report.contains("| Worst | Median |"), "{report}");
}

#[test]
fn whoever_is_on_call_is_told_and_a_broken_webhook_changes_nothing() {
    let lab = Lab::shared();
    lab.deploy(&workload("fixed"));
    let (generic, posts) = webhook(&lab, 200);
    let (slack, refused_posts) = webhook(&lab, 500);
    let silent = listen(&lab);
    let notify = format!(
        "notify: [{{url: '{generic}'}}, {{url: '{slack}', format: slack}}, {{url: 'http://{}/'}}]\n",
        silent.local_addr().unwrap()
    );
    let events = |posts: &[Value]| posts.iter().map(|post| post["event"].clone()).collect::<Vec<_>>();

    let finished = lab.start_drill(&format!("{DRAIN}{notify}"), "whole").finish().expect(0);
    let finished = finished.says("notify[1] may not have been told").says("notify[2] may not have been told");
    let told: Vec<_> = posts.try_iter().collect();
    assert_eq!(events(&told), ["started", "ended"]);
    assert_eq!((&told[1]["verdict"], &told[1]["restored"]), (&json!("pass"), &json!(true)));
    assert!(refused_posts.try_iter().last().unwrap()["text"].as_str().unwrap().contains("ended. PASS"));
    for text in [finished.stderr, lab.read("whole/playbook.yaml"), lab.read("whole/journal.jsonl")] {
        assert!(!text.contains("s3cret"), "{text}");
    }

    let result = lab.result("whole");
    let (node, run) = (result["steps"][0]["nodes"][0].as_str().unwrap(), result["setting"]["run"].as_str().unwrap());
    let described = lab.kubectl(&["describe", "node", node]);
    let (_, node_events) = described.split_once("\nEvents:").unwrap();
    assert!(node_events.lines().any(|line| line.contains(run) && line.contains("drain")), "{node_events}");

    let running = lab.start_drill(&format!("{DRAIN}{notify}"), "cut-short");
    wait_until("a cordon", 60, || lab.kubectl(&["get", "nodes"]).contains("SchedulingDisabled"));
    running.signal(Signal::INT);
    running.finish().expect(4);
    let told: Vec<_> = posts.try_iter().collect();
    assert_eq!(events(&told), ["started", "aborted", "ended"]);
    assert_eq!((&told[1]["cause"], &told[2]["exit_code"]), (&json!("signal"), &json!(4)));
}

/// A port on the loopback that `lab exec` sees.
fn listen(lab: &Lab) -> TcpListener {
    let network = File::open(format!("/run/netns/{}-cp", lab.name)).unwrap();
    let bind = move || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        TcpListener::bind("127.0.0.1:0").unwrap()
    };
    thread::spawn(bind).join().unwrap()
}

/// A webhook's URL, and the bodies posted to it.
fn webhook(lab: &Lab, status: u16) -> (String, Receiver<Value>) {
    let (listener, (sender, posts)) = (listen(lab), channel());
    let url = format!("http://{}/hooks/s3cret", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            sender.send(serde_json::from_reader(stream.by_ref().take(length.parse().unwrap())).unwrap()).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    (url, posts)
}
