//! Whole runs, scripted as journals.

mod convergence;
mod limits;
mod verdicts;

use std::time::Duration;

use super::Analysis;
use super::result::RunResult;
use crate::journal::requests::{Batch, Outcome, Sample};
use crate::journal::*;
use crate::model::*;

const SETTLE_S: f64 = 2.0;
const PACE: Pace = Pace { origin: Time::ZERO, rate: 100.0, gap_merge: Duration::from_secs(1) };

/// A run against one target, whose pods a, b and c start on n1, n2 and n3.
struct Script {
    header: Header,
    entries: Vec<Entry>,
    /// From, to and outcome; all other requests succeed.
    troubles: Vec<(f64, f64, Outcome)>,
    lateness: Duration,
    /// The pods that the answers name, in turn.
    backends: &'static [&'static str],
}

impl Script {
    fn new() -> Self {
        let probe = ProbeSettings {
            url_digest: None,
            url: "http://checkout/".into(),
            method: "GET".into(),
            route: Route::ClusterIp,
            is_headless: false,
            connections: Connections::Fresh,
            sampling: Some(Sampling::EachRequest),
            protocol: Default::default(),
            channel: None,
            only_connects: false,
            source_ports: SourcePorts::InTurn,
            places: 0,
            timeout_s: 1.0,
            gap_merge_s: 1.0,
            expect: "status 2xx".into(),
            expectation: None,
        };
        let service = Some("shop/checkout".into());
        let header = Header {
            format: FORMAT,
            playbook: "test".into(),
            alerts: None,
            max_bystander_down: None,
            left_out: Vec::new(),
            probes: Vec::new(),
            hypothesis: None,
            started_at: chrono::DateTime::UNIX_EPOCH,
            setting: Setting { rounds: 1, ..Setting::default() },
            recovery: Recovery {
                settle: Duration::from_secs_f64(SETTLE_S),
                timeout: Duration::MAX,
                allow_assisted: false,
            },
            targets: vec![TargetInfo {
                name: "checkout".into(),
                service,
                probe,
                pace: PACE,
                objectives: Objectives::default(),
                workloads: Vec::new(),
                path: RequestPath { entrance: Entrance::Own, ..RequestPath::default() },
                accept: Vec::new(),
            }],
            control: None,
            steps: Vec::new(),
        };
        let changed = [("a", "n1"), ("b", "n2"), ("c", "n3")].map(|(pod, node)| endpoint(pod, node, true)).to_vec();
        let script =
            Self { header, entries: Vec::new(), troubles: Vec::new(), lateness: Duration::ZERO, backends: &[] };
        script.at(0.0, Record::Endpoints { target: 0, changed, removed: Vec::new() })
    }

    /// n1 is drained at 10 s, and its pod is withdrawn at 10.5 s.
    fn drained() -> Self {
        Self::new().fault(10.0, StepKind::Drain, "n1").flip(10.5, "a", "n1", false)
    }

    /// As `drained`, with a replacement at 15 s.
    fn recovered() -> Self {
        Self::drained().flip(15.0, "d", "n2", true)
    }

    fn at(mut self, seconds: f64, record: Record) -> Self {
        self.entries.push(Entry { t: Time::from_seconds(seconds), record });
        self
    }

    fn flip(self, seconds: f64, pod: &str, node: &str, ready: bool) -> Self {
        self.at(
            seconds,
            Record::Endpoints { target: 0, changed: vec![endpoint(pod, node, ready)], removed: Vec::new() },
        )
    }

    fn fault(self, seconds: f64, kind: StepKind, node: &str) -> Self {
        let nodes: Vec<_> = node.split_whitespace().map(String::from).collect();
        let start = FaultStart {
            manner: None,
            nodes: nodes.clone(),
            displaced: 1,
            ..FaultStart::new(0, kind, Manner::Rolling)
        };
        self.at(seconds, Record::StepBegan { step: 0, kind, nodes, detail: String::new() })
            .at(seconds, Record::FaultBegan(start))
            .at(seconds, Record::FaultApplied)
            .at(seconds, Record::StepEnded { step: 0, outcome: StepOutcome::Done, detail: None })
    }

    /// A graceful fault that names its pods, and no node. Its kind says nothing about it.
    fn take_pods(self, seconds: f64, victims: &[&str]) -> Self {
        let mut script = self.fault(seconds, StepKind::Unknown, "");
        for entry in script.entries.iter_mut().rev().take(4) {
            match &mut entry.record {
                Record::StepBegan { detail, .. } => *detail = "1 pod of checkout".into(),
                Record::FaultBegan(start) => {
                    start.manner = Some(Manner::Graceful);
                    start.victims = victims.iter().map(|uid| uid.to_string()).collect();
                }
                _ => {}
            }
        }
        script
    }

    fn undo(self, seconds: f64, early: bool) -> Self {
        self.at(
            seconds,
            Record::Changing { id: 0, change: Change::Cordon { before: None, node: "n1".into(), uid: String::new() } },
        )
        .at(seconds, Record::Undoing { id: 0, early })
        .at(seconds, Record::Undone { id: 0, ok: true, detail: None, by_hand: None })
    }

    fn requests(mut self, from: f64, to: f64, outcome: Outcome) -> Self {
        self.troubles.push((from, to, outcome));
        self
    }

    fn objectives(mut self, objectives: Objectives) -> Self {
        self.header.targets[0].objectives = objectives;
        self
    }

    fn entries_until(mut self, end: f64) -> (Header, Vec<Entry>) {
        let slot = |seconds: f64| (seconds * PACE.rate).round() as u64;
        let outcome =
            |n| self.troubles.iter().find(|it| (slot(it.0)..slot(it.1)).contains(&n)).map_or(Outcome::Ok, |it| it.2);
        let mut backends = self.backends.iter().cycle().map(|&name| name.into());
        let sample =
            |n| Sample { lateness: self.lateness, backend: backends.next(), ..Sample::new(n..n + 1, outcome(n)) };
        let samples = (0..slot(end)).map(sample).collect();
        self = self.at(end, Record::Requests(Batch::new(0, &PACE, samples)));
        self.entries.sort_by_key(|entry| entry.t);
        (self.header, self.entries)
    }

    fn until(self, end: f64) -> Analysis {
        let (header, entries) = self.entries_until(end);
        let mut analysis = Analysis::new(header);
        entries.iter().for_each(|entry| analysis.add(entry));
        analysis
    }

    fn end(self, end: f64) -> RunResult {
        let mut analysis = self.until(end);
        analysis.add(&Entry { t: Time::from_seconds(end), record: analysis.last_record() });
        crate::report::result(analysis.conclusion())
    }
}

fn endpoint(pod: &str, node: &str, ready: bool) -> EndpointState {
    EndpointState {
        id: pod.into(),
        name: pod.into(),
        node: Some(node.into()),
        ready,
        lingers: false,
        still_serves: false,
    }
}
