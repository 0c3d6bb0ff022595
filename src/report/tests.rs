use insta::assert_snapshot;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;

use super::examples::*;
use super::*;
use crate::analysis::compare::compare;
use crate::analysis::result::{BudgetWait, FaultResult, RunResult};
use crate::model::{Finding, StepOutcome, StopCause, Verdict};

fn compared(before: &RunResult, after: &RunResult) -> Document {
    comparison(before, after, &compare(before, after, &[]))
}

fn over_time(runs: Vec<RunResult>) -> Document {
    let named = runs.into_iter().enumerate().map(|(index, result)| (format!("run-{index}"), result));
    history(&crate::analysis::history::history(named.collect()))
}

fn every_document(result: &RunResult) -> [Document; 5] {
    let (twice, other) = (vec![result.clone(), result.clone()], with_setting(result.clone(), "template.x", "y"));
    [run(result), summary(result), compared(&outage(), result), compared(result, &other), over_time(twice)]
}

#[test]
fn the_headline_is_one_plain_sentence() {
    assert_eq!(
        headline(&outage()),
        "Draining n1 at 09:00:10 UTC made checkout unavailable for 6.4 s; 1,275 of 1,283 test requests failed; \
         all three replicas were on n1."
    );
    let others = [scattered(), clean(), stranded(), aborted(), killed(), repeated(vec![scattered(), outage()])];
    assert_snapshot!(others.map(|result| terminal(&result)).join("\n"));
}

#[test]
fn with_several_nodes_and_targets_each_statement_names_its_own() {
    let mut result = outage();
    result.targets[0].convergence[0].nodes.push("n2".into());
    assert!(headline(&result).ends_with("all three replicas were on n1."));
    result.targets.push(result.targets[0].clone());
    assert!(run(&result).markdown().contains("- **checkout**: A faster start"));
}

#[test]
fn an_outage_in_every_format() {
    let report = run(&outage());
    assert_snapshot!("outage_markdown", report.markdown());
    assert_snapshot!("outage_chart", report.charts().next().unwrap().svg);
    assert_snapshot!("outage_summary_html", summary(&outage()).html().split_once("</head>").unwrap().1);
    assert_snapshot!("outage_junit", junit(&outage()));
}

#[test]
fn a_killed_run_says_so_and_how_to_restore() {
    assert_snapshot!(summary(&killed()).markdown());
}

#[test]
fn rounds_give_the_worst_and_the_median() {
    assert_snapshot!(summary(&repeated(vec![scattered(), outage(), stranded()])).markdown());
}

#[test]
fn comparisons_and_history() {
    assert_snapshot!("fix_markdown", compared(&outage(), &clean()).markdown());
    assert_snapshot!("non_fix_terminal", compared(&outage(), &scattered()).terminal());
    assert_snapshot!("history_markdown", over_time(vec![clean(), aborted(), outage()]).markdown());
}

#[test]
fn a_new_rule_is_one_row_of_what_changed() {
    let rule = "spread.topologySpreadConstraints[0]";
    let after = with_setting(
        with_setting(scattered(), &format!("{rule}.maxSkew"), "1"),
        &format!("{rule}.topologyKey"),
        "zone",
    );
    let markdown = compared(&outage(), &after).markdown();
    assert!(markdown.contains(&format!("| `{rule}` | not set | `maxSkew: 1`, `topologyKey: zone` |")), "{markdown}");
}

#[test]
fn a_blocked_drain_names_its_budget_in_the_headline() {
    let mut result = aborted();
    result.steps[0].outcome = StepOutcome::Blocked;
    result.stopped.as_mut().unwrap().cause = StopCause::Step;
    result.faults[0].budget_waits = vec![BudgetWait { budget: "shop/strict".into(), pods: Vec::new(), seconds: 60.0 }];
    assert!(headline(&result).ends_with("; the drain did not finish, after waiting 60 s for budget shop/strict."));
}

#[test]
fn nodes_taken_in_turn_are_each_marked_on_the_chart() {
    let mut result = clean();
    result.steps[0].nodes.push("n2".into());
    result.faults.push(FaultResult { nodes: vec!["n2".into()], start_s: 18.0, ..result.faults[0].clone() });
    let svg = run(&result).charts().next().unwrap().svg.clone();
    assert!(svg.contains(">drain n1<") && svg.contains(">drain n2<"), "{svg}");
}

#[test]
fn a_fix_or_an_undo_that_serves_twice_is_given_once() {
    let mut result = killed();
    result.findings.push(Finding { rule: "no-spread-rule".into(), ..result.findings[0].clone() });
    result.changes.push(result.changes[0].clone());
    let markdown = run(&result).markdown();
    assert_eq!(["```yaml", "kubectl uncordon", "# cordoned n1"].map(|text| markdown.matches(text).count()), [1, 1, 2]);
}

#[test]
fn a_clean_run_says_how_short_a_gap_it_could_have_missed() {
    assert!(summary(&clean()).markdown().contains("a gap shorter than 5 ms could have been missed"));
}

#[test]
fn a_20_ms_gap_is_visible_in_ten_minutes() {
    let mut result = with_gap(clean(), 0.02, 4);
    result.duration_s = 600.0;
    let document = run(&result);
    let svg = roxmltree::Document::parse(&document.charts().next().unwrap().svg).unwrap();
    let hatched = |node: &roxmltree::Node| node.attribute("fill").is_some_and(|fill| fill.starts_with("url(#hatch"));
    let failures = svg.descendants().rfind(hatched).unwrap().attribute("d").unwrap();
    let edges: Vec<f64> = failures.split(['M', ' ', 'H', 'V', 'z']).filter_map(|edge| edge.parse().ok()).collect();
    assert!(edges[2] - edges[0] >= 2.9 && edges[3] - edges[1] >= 2.9, "{failures}");
    assert!(svg.descendants().any(|node| node.text() == Some("20 ms gap")));
}

#[test]
fn junit_is_green_for_a_pass_alone() {
    let inconclusive = RunResult { verdict: Verdict::Inconclusive, ..clean() };
    let left = RunResult { restored: false, ..clean() };
    for (result, expected) in [
        (clean(), [0, 0]),
        (outage(), [1, 0]),
        (aborted(), [0, 1]),
        (inconclusive, [0, 1]),
        (left, [0, 1]),
        (killed(), [1, 2]),
    ] {
        let xml = junit(&result);
        let parsed = roxmltree::Document::parse(&xml).unwrap();
        let elements = |name| parsed.descendants().filter(|node| node.has_tag_name(name)).count();
        let stated = |name| parsed.root_element().attribute(name).unwrap().parse::<usize>().unwrap();
        assert_eq!(["failure", "error"].map(elements), expected);
        assert_eq!(["failures", "errors", "tests"].map(stated), ["failure", "error", "testcase"].map(elements));
    }
}

const HOSTILE: &str =
    "a|b `c` ``` <script>x</script> \x1b[2J\r\n# h\n\n- [l](//e) ![i](//e) *e* _u_ ~~s~~ &lt; \\| \"]]>\0\u{ffff}";

/// The run with every string that a user or a cluster supplies replaced.
fn saying(text: &str) -> RunResult {
    fn replace(value: &mut Value, text: &str) {
        let enums = [
            "verdict",
            "kind",
            "manner",
            "objective",
            "outcome",
            "route",
            "connections",
            "source_ports",
            "expected",
            "happened",
            "severity",
            "cause",
            "reason",
        ];
        match value {
            Value::String(string) if !string.starts_with("2026-") => *string = text.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, text)),
            Value::Object(fields) => {
                let free = fields.iter_mut().filter(|(key, _)| !enums.contains(&key.as_str()));
                free.for_each(|(_, field)| replace(field, text));
            }
            _ => {}
        }
    }
    let mut result = RunResult { stopped: aborted().stopped, ..killed() };
    (result.doubts, result.not_checked) = (vec![String::new(); 2], vec![String::new()]);
    result.targets[0].convergence[0].obstacles.push(String::new());
    let mut json = serde_json::to_value(&result).unwrap();
    json["commands"] = serde_json::json!([{"command": [""], "undo": false, "ok": true, "status": "", "output": ""}]);
    replace(&mut json, text);
    let mut replaced: RunResult = serde_json::from_value(json).unwrap();
    replaced.targets[0].series = result.targets.remove(0).series;
    replaced.targets[0].placement_after = [(text.to_owned(), 3)].into();
    replaced
}

/// The elements of some Markdown, less its text.
fn structure(markdown: &str) -> Vec<String> {
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH);
    let name = |event| match event {
        Event::Start(Tag::Image { .. }) => Some("image".to_owned()),
        Event::Text(_) | Event::Code(_) => None,
        other => Some(format!("{other:?}")),
    };
    events.filter_map(name).collect()
}

#[test]
fn hostile_text_stays_text_in_markdown() {
    for text in [HOSTILE, "- x", "1. x", "# x", "> x", "===", "---", "    x", "```", "<!-- x", "$x$", "x\\"] {
        for (hostile, tame) in every_document(&saying(text)).iter().zip(every_document(&saying("x"))) {
            assert_eq!(
                structure(&hostile.markdown()),
                structure(&tame.markdown()),
                "{text:?}:\n{}",
                hostile.markdown()
            );
        }
    }
    let markdown = run(&saying("a|b `c` <i> *e*")).markdown();
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, Parser::new_ext(&markdown, Options::ENABLE_TABLES));
    assert!(html.contains("<td>a|b `c` &lt;i&gt; *e*</td>"), "{html}");
}

#[test]
fn hostile_text_stays_text_in_html_svg_xml_and_the_terminal() {
    let result = saying(HOSTILE);
    let (mut xml, mut text) = (vec![junit(&result)], vec![terminal(&result)]);
    for document in every_document(&result) {
        let html = document.html();
        xml.push(html[html.find("<body>").unwrap()..html.find("</html>").unwrap()].to_owned());
        xml.extend(document.charts().map(|chart| chart.svg.clone()));
        assert!(
            document.charts().all(|chart| chart.file.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)))
        );
        assert!(!html.contains("<script"));
        text.extend([document.terminal(), document.markdown(), html]);
    }
    for xml in &xml {
        let parsed = roxmltree::Document::parse(xml).unwrap();
        assert!(!parsed.descendants().any(|node| node.has_tag_name("script")));
        assert!(parsed.descendants().any(|node| node.text().is_some_and(|text| text.contains("<script>"))));
    }
    assert!(text.concat().chars().all(|c| c == '\n' || !c.is_control()));
}

#[test]
fn no_figure_or_index_in_a_saved_result_can_cause_a_panic() {
    fn garble(value: &mut Value, random: &mut fastrand::Rng) {
        match value {
            Value::Number(number) if random.u8(..4) == 0 && number.is_f64() => {
                *value = random.choice([0.0, -1.0, 1e-300, 1e300]).into();
            }
            Value::Number(number) if random.u8(..4) == 0 && number.is_u64() => {
                *value = random.choice([0, 7, u32::MAX]).into()
            }
            Value::Array(items) if random.u8(..8) == 0 => items.clear(),
            Value::Array(items) => items.iter_mut().for_each(|item| garble(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| garble(field, random)),
            _ => {}
        }
    }
    let whole = repeated(vec![outage(), stranded()]);
    for seed in 0..100 {
        let mut json = serde_json::to_value(&whole).unwrap();
        garble(&mut json, &mut fastrand::Rng::with_seed(seed));
        let mut result: RunResult = serde_json::from_value(json).unwrap();
        result.targets.iter_mut().for_each(|target| target.series = whole.targets[0].series.clone());
        roxmltree::Document::parse(&junit(&result)).unwrap();
        for chart in every_document(&result).iter().flat_map(Document::charts) {
            assert!(!chart.svg.contains("NaN"), "seed {seed}");
        }
    }
}
