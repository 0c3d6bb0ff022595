//! `report`, `compare` and `history`, on runs recorded on the lab.
//!
//! `tests/fixtures/format-1` is what version 0.1.0 wrote. Every later version must open it, so it is never remade.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// In the order in which they ran.
const RUNS: [&str; 4] = ["stacked", "scattered", "fixed", "node-death"];

/// A folder with a copy of every run, in which commands are run.
struct Saved(TempDir);

impl Saved {
    fn new() -> Self {
        let saved = Self(TempDir::new().unwrap());
        for run in RUNS {
            fs::create_dir(saved.path(run)).unwrap();
            for file in
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(run)).unwrap()
            {
                let file = file.unwrap();
                fs::copy(file.path(), saved.path(run).join(file.file_name())).unwrap();
            }
        }
        saved
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a file, and makes its folder.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Returns stdout, or stderr after bad input.
    #[track_caller]
    fn gameday(&self, args: &str, code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gameday"));
        let output = command.args(args.split(' ')).current_dir(&self.0).env("KUBECONFIG", "absent").output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{stdout}\n{stderr}");
        if code == 2 { stderr } else { stdout }
    }

    #[track_caller]
    fn json(&self, args: &str, code: i32) -> Value {
        serde_json::from_str(&self.gameday(args, code)).unwrap()
    }
}

/// The figures that people quote. Advice and wording may improve from version to version.
fn figures(result: &Value) -> Value {
    let pick = |object: &Value, keys: &str| {
        keys.split(' ').map(|key| (key, object.get(key).unwrap().clone())).collect::<Value>()
    };
    let each = |list: &Value, keys| list.as_array().unwrap().iter().map(|item| pick(item, keys)).collect::<Value>();
    let target = &result["targets"][0];
    json!([
        pick(result, "format playbook started_at verdict restored"),
        each(&result["steps"], "kind nodes start_s end_s outcome"),
        pick(target, "name sent failed unmeasured availability latency_ms"),
        each(&target["gaps"], "step start_s duration_s kind open sent failed errors"),
        each(&target["convergence"], "step nodes wanted ready_min withdrawn_s restored_s assisted reason"),
    ])
}

#[test]
fn format_1_gives_the_figures_that_it_recorded() {
    let saved = Saved::new();
    for run in RUNS {
        let recorded = saved.read(&format!("{run}/result.json"));
        for path in [run.to_owned(), format!("{run}/journal.jsonl"), format!("{run}/result.json")] {
            let rebuilt = saved.json(&format!("report {path} --format json"), 0);
            assert_eq!(figures(&rebuilt), figures(&serde_json::from_str(&recorded).unwrap()), "{path}");
            assert_eq!((&rebuilt["doubts"], &rebuilt["complete"]), (&json!([]), &json!(true)), "{path}");
        }
        assert_eq!(saved.read(&format!("{run}/result.json")), recorded);
    }
}

#[test]
fn every_format_tells_the_same_story() {
    let saved = Saved::new();
    let [markdown, html, summary, junit] = ["markdown", "html", "summary", "junit"]
        .map(|format| saved.gameday(&format!("report stacked --format {format}"), 0));
    for text in [&markdown, &html, &summary, &junit] {
        assert!(
            text.contains("made checkout unavailable for") && text.contains("all three replicas were on n1"),
            "{text}"
        );
    }
    assert!(markdown.contains("(chart-1-checkout.svg)") && markdown.contains("```yaml"));
    roxmltree::Document::parse(&saved.read("stacked/chart-1-checkout.svg")).unwrap();
    assert!(html.contains("<svg") && !["src=", "href=", "<script"].iter().any(|outside| html.contains(outside)));
    assert!(!summary.contains(".svg") && summary.len() < 2000, "{summary}");
    assert_eq!(roxmltree::Document::parse(&junit).unwrap().root_element().attribute("failures"), Some("1"));
}

#[test]
fn the_recorded_verdict_and_an_edited_report_are_left_alone() {
    let saved = Saved::new();
    saved.write(
        "stacked/journal.jsonl",
        saved.read("stacked/journal.jsonl").replace(r#""verdict":"fail""#, r#""verdict":"aborted""#),
    );
    saved.write("stacked/report.md", "my notes");
    assert_eq!(saved.json("report stacked --format json", 0)["verdict"], "aborted");
    assert_eq!(saved.read("stacked/report.md"), "my notes");

    let journal = saved.read("fixed/journal.jsonl");
    saved.write("fixed/journal.jsonl", &journal.as_bytes()[..journal.len() / 2]);
    assert_eq!(saved.json("report fixed --format json", 0)["verdict"], "pass");
}

#[test]
fn a_journal_cut_anywhere_is_reported_as_incomplete_until_it_is_whole() {
    let saved = Saved::new();
    let journal = saved.read("fixed/journal.jsonl");
    let header = journal.find('\n').unwrap();
    for length in (header..journal.len() - 2).step_by(journal.len() / 20) {
        saved.write("cut/journal.jsonl", &journal.as_bytes()[..length]);
        let report = saved.gameday("report cut", 0);
        assert!(report.contains("ABORTED (incomplete)"), "{length}: {report}");
        assert_eq!(saved.read("cut/report.md"), report);
    }
    saved.write("cut/journal.jsonl", journal);
    saved.gameday("report cut", 0);
    assert!(saved.read("cut/report.md").contains("PASS:"));
}

#[test]
fn a_journal_with_its_middle_cut_out_is_no_pass_and_no_green_junit_file() {
    let saved = Saved::new();
    for (run, verdict) in [("stacked", "fail"), ("fixed", "inconclusive")] {
        let journal = saved.read(&format!("{run}/journal.jsonl"));
        let lines: Vec<_> = journal.split_inclusive('\n').collect();
        saved.write("cut/journal.jsonl", [&lines[..10], &lines[lines.len() - 10..]].concat().concat());
        let result = saved.json("report cut/journal.jsonl --format json", 0);
        assert_eq!(result["verdict"], verdict);
        assert!(result["doubt_details"].to_string().contains("damaged-journal"), "{}", result["doubts"]);
        let junit = saved.gameday("report cut/journal.jsonl --format junit", 0);
        assert!(junit.contains("<failure") || junit.contains("<error"), "{junit}");
    }
}

#[test]
fn fields_and_records_of_a_later_version_are_ignored() {
    let saved = Saved::new();
    let journal = saved.read("fixed/journal.jsonl").replace("}\n", ",\"novel\":[1]}\n");
    saved.write("later/journal.jsonl", journal + "{\"t\":1,\"type\":\"novel\",\"x\":2}\n");
    assert_eq!(saved.json("report later --format json", 0), saved.json("report fixed --format json", 0));
}

#[test]
fn what_is_no_run_gets_its_cause_and_exit_2() {
    let saved = Saved::new();
    saved.write("empty/journal.jsonl", "");
    saved.write("binary/journal.jsonl", [0xff, 0, 0xfe, b'\n']);
    saved
        .write("newer/journal.jsonl", saved.read("fixed/journal.jsonl").replacen(r#""format":1"#, r#""format":99"#, 1));
    saved.write("newer.json", r#"{"format": 99}"#);
    saved.write("notes/todo.txt", "");
    for (args, cause) in [
        ("report absent", "No such file"),
        ("report .", "name one run's folder, such as"),
        ("report empty", "the journal is empty"),
        ("report binary", "not a gameday journal"),
        ("report newer", "upgrade gameday"),
        ("report newer.json", "upgrade gameday"),
        ("compare fixed absent", "absent"),
        ("history absent", "there is no folder absent"),
        ("history notes", "holds no run"),
    ] {
        let message = saved.gameday(args, 2);
        assert!(message.contains(cause), "{args}: {message}");
    }
}

#[test]
fn compare_certifies_a_fix_and_nothing_else() {
    let saved = Saved::new();
    for (runs, code, verdict) in [
        ("stacked fixed", 0, "better"),
        ("stacked/result.json fixed/result.json", 0, "better"),
        ("fixed stacked", 1, "worse"),
        ("fixed fixed", 0, "no_real_difference"),
        ("stacked scattered", 5, "not_comparable"),
        ("node-death fixed", 5, "not_comparable"),
    ] {
        assert_eq!(saved.json(&format!("compare {runs} --json"), code)["verdict"], verdict, "{runs}");
    }
}

#[test]
fn a_comparison_draws_both_runs_to_one_scale() {
    let saved = Saved::new();
    assert!(!saved.gameday("compare stacked fixed --format markdown", 0).contains(".svg"));
    assert_eq!(saved.gameday("compare stacked fixed --format markdown --out pr", 0), saved.read("pr/comparison.md"));
    let [before, after] = ["before", "after"].map(|side| {
        let svg = saved.read(&format!("pr/{side}-1-checkout.svg"));
        let ticks = svg.lines().filter(|line| line.contains(">+") || line.ends_with(" ms</text>"));
        ticks.map(str::to_owned).collect::<Vec<_>>()
    });
    assert!(before.len() > 2);
    assert_eq!(before, after);
}

#[test]
fn history_marks_a_regression_and_survives_a_broken_run() {
    let saved = Saved::new();
    let mut relapse: Value = serde_json::from_str(&saved.read("stacked/result.json")).unwrap();
    relapse["started_at"] = "2099-01-01T00:00:00Z".into();
    saved.write("relapse/result.json", relapse.to_string());
    saved.write("broken/journal.jsonl", "?\n");

    let history = saved.json("history . --json --out trend", 0);
    assert_eq!(history["unreadable"], json!(["broken"]));
    let runs = history["trends"][0]["runs"].as_array().unwrap().iter();
    let marks: Value = runs.map(|run| json!([run["folder"], run["regression"]])).collect();
    assert_eq!(marks, json!([["stacked", false], ["scattered", false], ["fixed", false], ["relapse", true]]));
    assert!(saved.read("trend/history.md").contains("4 runs, 1 regression."));
    assert!(saved.read("trend/trend-1-checkout-drain.svg").contains(">▲<"));
}

#[test]
fn the_metrics_are_those_of_the_run_or_of_each_playbooks_latest() {
    let saved = Saved::new();
    let sample = |metrics: &str, name: &str, label: &str| {
        let mut lines = metrics.lines().filter(|line| line.starts_with(&format!("gameday_drill_{name}{{")));
        lines.find(|line| line.contains(label)).unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let (metrics, result) =
        (saved.gameday("report stacked --format prometheus", 0), saved.json("report stacked --format json", 0));
    assert_eq!([r#""fail""#, r#""pass""#].map(|outcome| sample(&metrics, "outcome", outcome)), [1.0, 0.0]);
    assert_eq!(sample(&metrics, "longest_gap_seconds", ""), result["targets"][0]["gaps"][0]["duration_s"]);
    let (metrics, playbook) = (saved.gameday("history . --format prometheus", 0), result["playbook"].to_string());
    assert_eq!(sample(&metrics, "failed_requests", &playbook), 0.0);
}
