use super::*;

fn typed<const N: usize>(pairs: [(&str, Parameter); N]) -> Stored<Parameters> {
    Stored::Exact(pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

fn millis(millis: u64) -> Parameter {
    Parameter::Duration(Duration::from_millis(millis))
}

fn command(words: &[&str]) -> (&'static str, Parameter) {
    ("command", Parameter::Command(words.iter().map(|word| word.to_string()).collect()))
}

#[test]
fn each_options_sentence_agrees_with_its_own_parameters_and_no_others() {
    let selector = || ("pod_selector", Parameter::Text("a in (b, c), d".into()));
    let workload = ("workload", Parameter::Text("Deployment shop/checkout".into()));
    let cases = [
        (StepKind::Drain, "", typed([])),
        (StepKind::Drain, "grace_period 20 ms", typed([("grace_period", millis(20))])),
        (StepKind::Drain, "grace_period 1.2 s", typed([("grace_period", millis(1_249))])),
        (StepKind::Drain, "grace_period 1.3 s", typed([("grace_period", millis(1_251))])),
        (StepKind::Drain, "grace_period 5 min", typed([("grace_period", millis(300_000))])),
        (StepKind::Drain, "pod_selector a in (b, c), d", typed([selector()])),
        (
            StepKind::Drain,
            "grace_period 5 min 40 s, pod_selector a in (b, c), d",
            typed([("grace_period", millis(340_400)), selector()]),
        ),
        (StepKind::Kill, "lab kill '{node}'", typed([command(&["lab", "kill", "{node}"])])),
        (
            StepKind::Kill,
            "lab kill '{node}', held for 20 s",
            typed([command(&["lab", "kill", "{node}"]), ("hold", millis(20_000))]),
        ),
        (StepKind::Kill, "echo 'a, held for 2 s'", typed([command(&["echo", "a, held for 2 s"])])),
        (StepKind::Exec, r"a --b=1 '' 'it'\''s # \$X'", typed([command(&["a", "--b=1", "", r"it's # \$X"])])),
        (
            StepKind::Scale,
            "Deployment shop/checkout from 3 to 5",
            typed([workload, ("from", Parameter::Count(3)), ("to", Parameter::Count(5))]),
        ),
    ];
    for (row, (kind, options, _)) in cases.iter().enumerate() {
        let read = parameters(*kind, &Parameters::new(), options);
        for (column, (.., exact)) in cases.iter().enumerate() {
            assert_eq!([read.agrees_with(exact), exact.agrees_with(&read)], [row == column; 2], "{options}");
        }
    }
}

#[test]
fn exact_values_are_not_rounded_and_an_unreadable_sentence_agrees_only_with_itself() {
    assert!(!typed([("hold", millis(1_210))]).agrees_with(&typed([("hold", millis(1_220))])));
    let read = |options| parameters(StepKind::Drain, &Parameters::new(), options);
    assert!(read("novel").agrees_with(&read("novel")));
    assert!(!read("novel").agrees_with(&read("other")) && !read("novel").agrees_with(&read("")));
}

#[test]
fn each_expect_sentence_agrees_with_its_own_expectation_and_no_others() {
    let long = format!("any 2xx status, with \"{}…\" in the body", "é".repeat(80));
    let cases = [
        ("any 2xx status", vec![], None),
        ("status 200, 302", vec![200, 302], None),
        ("status 200, 201, 202, 203, 204, 205, 206, 207, 208, 209 and 2 more", (200..212).collect(), None),
        (r#"status 200, with "a\", with \"\\\n\u{1b}" in the body"#, vec![200], Some("a\", with \"\\\n\x1b".into())),
        (long.as_str(), vec![], Some("é".repeat(90))),
    ];
    for (row, (sentence, ..)) in cases.iter().enumerate() {
        for (column, (_, status, body_contains)) in cases.iter().cloned().enumerate() {
            let exact = Stored::Exact(Expectation { answers: Vec::new(), status, body_contains });
            assert_eq!(Stored::read(sentence, expect(sentence)).agrees_with(&exact), row == column, "{sentence}");
        }
    }
}

#[test]
fn each_limit_sentence_agrees_with_its_own_limit_and_no_others() {
    let cases = [
        ("at most 999 ms", Limit::Time(Duration::from_millis(999))),
        ("at most 1 s", Limit::Time(Duration::from_millis(1_020))),
        ("3 ready again within 2 min 30 s", Limit::Time(Duration::from_secs(150))),
        ("at least 99.9%", Limit::Share(0.999)),
        ("at least 99.999%", Limit::Share(0.999_999)),
    ];
    for (row, (sentence, _)) in cases.iter().enumerate() {
        for (column, (_, exact)) in cases.iter().enumerate() {
            assert_eq!(limit(sentence).agrees_with(&Stored::Exact(*exact)), row == column, "{sentence}");
        }
    }
}
