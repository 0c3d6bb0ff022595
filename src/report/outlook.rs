//! The summary of a rehearsal's plan, which stands last above the prompt.

use std::collections::BTreeMap;

use crate::plan::outlook::Outlook;
use crate::text::{count, seconds, some_of};

const MOST_NAMED: usize = 12;
const MOST_LINES: usize = 4;

pub fn summary(outlook: &Outlook) -> Vec<String> {
    let mut lines = vec![String::new(), "Summary".to_owned()];
    let mut say = |label: &str, text: String| lines.push(format!("  {label:<18}{text}"));
    let (nodes, minutes) = (&outlook.nodes, outlook.duration.as_secs().div_ceil(60));
    let drains = format!("{}, one at a time: {}", count(nodes.len(), "node"), some_of(nodes, MOST_NAMED));
    say(if outlook.isolates { "Isolates" } else { "Drains" }, drains + ". It chooses afresh after each");
    say("Takes", format!("about {minutes} min"));
    let (probed, watched) = (count(outlook.probed, "target"), count(outlook.watched, "target"));
    say("Sends", format!("{} requests a second in all, to {probed}; nothing to {watched}", outlook.rate));
    say(
        "Stops early",
        outlook.abort_gap.map_or("for no gap, however long: set `abort.gap`".into(), |limit| {
            format!("if a gap lasts {}", seconds(limit.as_secs_f64()))
        }),
    );
    let (at_risk, safe): (Vec<_>, Vec<_>) = outlook.uncovered.iter().partition(|(_, why)| why.leaves_a_risk());
    let untested = at_risk.into_iter().chain(safe).map(|(target, why)| format!("{target}: {}", why.describe()));
    first_few(untested.collect()).into_iter().for_each(|line| say("Cannot test", line));
    first_few(outlook.bystanders.clone()).into_iter().for_each(|line| say("Also harms", line));
    let mut by_node = |label, what: &str, harmed: &BTreeMap<String, String>| {
        if !harmed.is_empty() {
            let each = harmed.iter().map(|(name, node)| format!("{name} ({node})"));
            say(label, format!("{what} {}", some_of(each, MOST_NAMED)));
        }
    };
    by_node("Blocked", "by the budget of", &outlook.blocking);
    by_node("Stranded", "no room to replace a pod of", &outlook.stranded);
    let outages = format!("{} with no ready pod:", count(outlook.outages.len(), "Service"));
    by_node("PREDICTED OUTAGE", &outages, &outlook.outages);
    if outlook.outages.is_empty() {
        say("Predicted outage", "none among the targets".into());
    }
    if !outlook.scratch_pods.is_empty() {
        say("LOSES DATA", format!("the emptyDirs of {}", some_of(&outlook.scratch_pods, MOST_NAMED)));
    }
    lines
}

fn first_few(mut lines: Vec<String>) -> Vec<String> {
    let more = lines.split_off(lines.len().min(MOST_LINES)).len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}
