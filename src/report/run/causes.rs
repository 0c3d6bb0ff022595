//! What is inferred rather than observed: findings with their fixes, and advice on tuning.

use crate::analysis::result::RunResult;
use crate::model::{Finding, Manner, Severity, Verdict};
use crate::report::document::{Block, Text};
use crate::report::words::sentence;
use crate::text::{count, some_of};

const MOST_FINDINGS: usize = 6;

pub fn section(result: &RunResult) -> Vec<Block> {
    let findings = by_severity(result);
    // The audit rates slow failover low in general, but after a node's death it is the point.
    let killed = result.faults.iter().any(|fault| fault.manner() == Manner::Abrupt);
    let matters = |each: &&Finding| each.severity >= Severity::Medium || (killed && each.rule == "slow-node-failover");
    let (mut main, mut lesser): (Vec<_>, Vec<_>) = findings.into_iter().partition(matters);
    lesser.splice(0..0, main.split_off(main.len().min(MOST_FINDINGS)));
    let mut patches = Vec::new();
    let mut blocks: Vec<_> = main.iter().flat_map(|each| finding(each, &mut patches)).collect();
    blocks.extend(Block::Subsection("Tuning".into()).over(advice(result)));
    if !lesser.is_empty() {
        let content = lesser.iter().flat_map(|each| finding(each, &mut patches)).collect();
        blocks.push(Block::Folded(count(lesser.len(), "other finding"), content));
    }
    if !result.not_checked.is_empty() {
        let list = Block::List(result.not_checked.iter().map(Text::from).collect());
        blocks.push(Block::Folded(format!("Not checked: {}", count(result.not_checked.len(), "item")), vec![list]));
    }
    if !blocks.is_empty() {
        let note = "This section is inference from the figures above and from the cluster's configuration, and not \
            every finding need have played a part. To prove a fix, apply it, run the drill again, and use `gameday compare`.";
        blocks.insert(0, Block::Note(Text::advice(note)));
    }
    Block::Section(title(result).into()).over(blocks)
}

/// The gravest findings, a line each.
pub fn in_brief(result: &RunResult) -> Vec<Block> {
    let grave = by_severity(result).into_iter().filter(|finding| finding.severity >= Severity::Medium).take(3);
    let line = |finding: &Finding| Text::code(&finding.rule).and(format!(" {}: {}", finding.object, finding.message));
    let lines: Vec<_> = grave.map(line).collect();
    if lines.is_empty() { Vec::new() } else { vec![Block::Section(title(result).into()), Block::List(lines)] }
}

fn title(result: &RunResult) -> &'static str {
    if result.verdict == Verdict::Fail { "Likely causes and fixes" } else { "Risks and advice" }
}

fn by_severity(result: &RunResult) -> Vec<&Finding> {
    let mut findings: Vec<_> = result.findings.iter().collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

/// `shown` holds the findings whose YAML is on the page already.
fn finding<'a>(finding: &'a Finding, shown: &mut Vec<&'a Finding>) -> Vec<Block> {
    let mut blocks = vec![
        Block::Subsection(format!("{}: {} ({})", finding.object, finding.rule, finding.severity.name())),
        Block::Paragraph(Text::advice(&finding.message)),
    ];
    if !finding.names.iter().all(|name| finding.message.contains(name)) {
        let names = Block::Paragraph(some_of(&finding.names, 500).into());
        blocks.push(Block::Folded(count(finding.names.len(), "name"), vec![names]));
    }
    if !finding.fix.is_empty() {
        blocks.push(Block::Paragraph(Text::strong("Fix:").and(" ").and(Text::advice(&sentence(&finding.fix)))));
    }
    if let Some(yaml) = &finding.fix_yaml {
        let same =
            shown.iter().find(|earlier| earlier.object == finding.object && earlier.fix_yaml == finding.fix_yaml);
        blocks.push(match same {
            Some(earlier) => {
                Block::Paragraph(Text::from("The YAML is that of ").and(Text::code(&earlier.rule)).and("."))
            }
            None => Block::Code("yaml", yaml.clone()),
        });
        shown.push(finding);
    }
    blocks
}

/// From each target's slowest recovery, since the others would repeat it with other figures.
fn advice(result: &RunResult) -> Vec<Block> {
    let (mut given, mut lines) = (Vec::new(), Vec::new());
    for target in &result.targets {
        let breakdowns = target.convergence.iter().filter_map(|convergence| convergence.breakdown.as_ref());
        let slowest = breakdowns.max_by(|a, b| super::recovery::whole(a).total_cmp(&super::recovery::whole(b)));
        let whose = if result.targets.len() > 1 { Text::strong(&target.name).and(": ") } else { Text::default() };
        for line in slowest.iter().flat_map(|breakdown| &breakdown.advice) {
            if !given.contains(&line) {
                given.push(line);
                lines.push(whose.clone().and(Text::advice(line)));
            }
        }
    }
    if lines.is_empty() { Vec::new() } else { vec![Block::List(lines)] }
}
