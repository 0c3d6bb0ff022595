//! The page for a pull request: the change, before and after, and what was not tested.

use serde::Serialize;
use serde_json::json;

use super::comparison::{self, comparison_headline};
use super::document::{Block, Document, Text, Tone};
use super::headline;
use super::terminal::undo_script;
use super::words::{self, accepted, capitalised, sentence};
use crate::analysis::proof::{Cleanup, FixProof, ObjectChange, Outcome};
use crate::analysis::result::RunResult;
use crate::journal::FORMAT;
use crate::model::Verdict;
use crate::text::{count, seconds, some_of};

pub fn proof(proof: &FixProof) -> Document {
    let (tone, label) = match proof.outcome {
        Outcome::Proved => (Tone::Good, "PROVED"),
        Outcome::NothingToProve => (Tone::Neutral, "NOTHING TO PROVE"),
        Outcome::StillFails | Outcome::Worse | Outcome::NotRolledOut { .. } => (Tone::Bad, "NOT PROVED"),
        _ => (Tone::Doubt, "NOT PROVED"),
    };
    let mut blocks = vec![Block::Banner(tone, label.into(), Text::advice(&proof_headline(proof)))];
    blocks.extend(state_of_cluster(proof));
    blocks.extend(Block::Section("The change".into()).over(proof.fix.iter().flat_map(change).collect()));
    if let Some((after, compared)) = &proof.after {
        blocks.push(Block::Section("Before and after".into()));
        blocks.extend(comparison::reasons_and_notes(compared));
        blocks.extend(comparison::figures(&proof.before, after, compared));
        blocks.extend(comparison::exposure(&proof.before, compared));
        blocks.push(comparison::runs(&proof.before, after));
        blocks.push(Block::Section("What was not tested".into()));
        blocks.push(Block::List(not_tested(proof).iter().map(|item| Text::advice(item)).collect()));
        blocks.extend(comparison::charts(&proof.before, after));
    } else {
        blocks.push(Block::Paragraph(Text::strong("The first drill:").and(" ").and(headline(&proof.before))));
    }
    Document { title: format!("Game day proof: {}", proof.before.playbook), blocks }
}

/// A proof as `prove --json` prints it.
pub fn proof_json(proof: &FixProof) -> impl Serialize + use<> {
    let compared = proof.after.as_ref().map(|(after, it)| comparison::comparison_json(&proof.before, after, it));
    json!({
        "format": FORMAT,
        "outcome": outcome_name(&proof.outcome),
        "headline": proof_headline(proof),
        "fix": proof.fix,
        "kept": proof.cleanup.is_kept,
        "restored": proof.is_restored(),
        "changes": proof.cleanup.changes,
        "not_tested": not_tested(proof),
        "comparison": compared,
    })
}

/// What whoever is to agree to a fix should know of one object, beside its diff.
pub fn fix_warnings(change: &ObjectChange) -> Vec<String> {
    let object = &change.object;
    let managed = change.managed_by.iter().map(|manager| {
        format!("{manager} manages {object}, and may revert the fix, which then proves nothing; pause it first.")
    });
    let claims =
        change.leaves_claims.then(|| format!("The volume claims of the new pods of {object} stay after a revert."));
    managed.chain(claims).collect()
}

fn outcome_name(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Proved => "proved",
        Outcome::NothingToProve => "nothing_to_prove",
        Outcome::NoFirstFailure => "no_first_failure",
        Outcome::NoPatch => "no_patch",
        Outcome::NoChange => "no_change",
        Outcome::Refused(_) => "refused",
        Outcome::NotApplied(_) => "not_applied",
        Outcome::NotRolledOut { .. } => "not_rolled_out",
        Outcome::Reverted(_) => "reverted",
        Outcome::Stopped(_) => "stopped",
        Outcome::NoSecondDrill(_) => "no_second_drill",
        Outcome::StillFails => "still_fails",
        Outcome::Worse => "worse",
        Outcome::NotShown => "not_shown",
        Outcome::NotAlone(_) => "not_alone",
    }
}

fn proof_headline(proof: &FixProof) -> String {
    let after = proof.after.as_ref();
    let compared = after.map(|(after, it)| comparison_headline(&proof.before, after, it)).unwrap_or_default();
    let second = after.map(|(after, _)| headline(after)).unwrap_or_default();
    let text = match &proof.outcome {
        Outcome::Proved => format!("The drill fails without the fix, and passes with it. {compared}"),
        Outcome::NothingToProve => "The first drill passed, so no fix was applied. If the harm comes and goes, try \
            `--repeat 3`; if an earlier drill has scattered the pods, restart their workload first"
            .to_owned(),
        Outcome::NoFirstFailure => "The first drill did not end as a plain failure, so no fix was applied".to_owned(),
        Outcome::NoPatch => "The first drill failed, and has no patch that `prove` can apply; its `fixes.yaml` has \
            advice. Write the change, and pass it with `--fix`"
            .to_owned(),
        Outcome::NoChange => "The cluster has all of the fix already, and the drill fails".to_owned(),
        Outcome::Refused(why) => format!("No fix was applied: {why}"),
        Outcome::NotApplied(why) => format!("The fix could not be applied: {why}"),
        Outcome::NotRolledOut { waited, why } => {
            format!("The fix had not rolled out after {}: {why}", seconds(waited.as_secs_f64()))
        }
        Outcome::Reverted(what) => format!(
            "The fix did not stay in place, so it proves nothing: {what}. Pause whatever keeps that object as it was, \
             and try again"
        ),
        Outcome::Stopped(why) => format!("The proof was stopped early: {why}"),
        Outcome::NoSecondDrill(why) => format!("The second drill could not begin: {why}"),
        Outcome::StillFails => format!("The drill still fails with the fix. {second}"),
        Outcome::Worse => format!("The fix makes it worse. {compared}"),
        Outcome::NotShown => match after {
            Some((after, _)) if after.verdict == Verdict::Pass => {
                format!("The second drill passed, but that is no proof. {compared}")
            }
            _ => format!("The second drill cannot judge the fix. {second}"),
        },
        Outcome::NotAlone(others) => {
            let by_object = others.chunk_by(|a, b| a.object == b.object).map(|changes| match changes {
                [only] => format!("{} of {}", only.setting, only.object),
                _ => format!("{} of {}", count(changes.len(), "setting"), changes[0].object),
            });
            format!(
                "The second drill passed, but something else changed too, and may be the cause: {}",
                some_of(by_object, 4)
            )
        }
    };
    sentence(&text)
}

fn state_of_cluster(proof: &FixProof) -> Vec<Block> {
    let Cleanup { changes, is_kept, not_rolled_back } = &proof.cleanup;
    let left: Vec<_> = proof.drills().flat_map(|drill| &drill.changes).chain(changes).cloned().collect();
    let mut blocks = Vec::new();
    let script = undo_script(&left);
    if !script.is_empty() {
        blocks.push(Block::Banner(Tone::Bad, "Not restored".into(), "To put the cluster back:".into()));
        blocks.push(Block::Code("sh", script.join("\n")));
    }
    if let Some(why) = not_rolled_back {
        let way_out = if why.starts_with("StatefulSet") { " Delete its stuck pod by hand." } else { "" };
        let text = format!("The revert has not rolled out, which `gameday restore` cannot mend: {why}.{way_out}");
        blocks.push(Block::Banner(Tone::Bad, "Not restored".into(), Text::advice(&text)));
    }
    let remarks = changes.iter().filter(|it| it.undone).filter_map(|it| Some((&it.change, it.detail.as_ref()?)));
    let remarks: Vec<_> =
        remarks.map(|(change, detail)| Text::advice(&sentence(&format!("It {change}: {detail}")))).collect();
    if *is_kept {
        blocks.push(Block::Paragraph(
            "The fix was kept. Put it into your manifests too, or the next deploy takes it out.".into(),
        ));
    } else if !changes.is_empty() && proof.is_restored() {
        let text =
            if remarks.is_empty() { "The fix was reverted." } else { "The fix was reverted, except as follows." };
        blocks.push(Block::Paragraph(text.into()));
    }
    blocks.extend((!remarks.is_empty()).then_some(Block::List(remarks)));
    blocks
}

fn change(change: &ObjectChange) -> Vec<Block> {
    let title = Text::strong(change.object.to_string()).and(if change.creates { " (new)" } else { "" });
    let notes = fix_warnings(change).into_iter().map(|warning| Block::Note(warning.into()));
    [Block::Paragraph(title), Block::Code("diff", change.diff.trim_end().to_owned())].into_iter().chain(notes).collect()
}

fn not_tested(proof: &FixProof) -> Vec<String> {
    let Some((after, _)) = &proof.after else { return Vec::new() };
    let mut items = vec![scope(after), "The fix's own rollout, during which no request was sent.".to_owned()];
    items.extend(after.not_tested.iter().map(|untested| sentence(&words::not_tested(untested))));
    items.extend(after.doubts.iter().cloned());
    items.extend(after.accepted_doubts.iter().map(accepted));
    let blamed = |object: &str| {
        proof.before.targets.iter().any(|it| it.blamed().contains(object) || proof.before.is_own(it, object))
    };
    let aside = proof.fix.iter().filter(|it| it.object.is_workload() && !blamed(&it.object.to_string()));
    items.extend(
        aside.map(|it| format!("Whether {} needs its part of the fix: no target's gap was laid to it.", it.object)),
    );
    items.extend(
        proof
            .left_out
            .iter()
            .map(|object| format!("The patch of {object} in `fixes.yaml`, which `prove` may not apply.")),
    );
    items
}

/// All that a run tried, as the limit of what it shows.
fn scope(run: &RunResult) -> String {
    let mut faults: Vec<_> = run.faults.iter().map(|fault| words::step_name(fault.kind, &fault.nodes, "")).collect();
    faults.dedup();
    let targets = run.targets.iter().map(|target| &target.name);
    let rounds = count(run.rounds.len().max(1), "round");
    capitalised(&format!(
        "any other fault or target than these, in {rounds}: {}; {}.",
        some_of(faults, 6),
        some_of(targets, 6)
    ))
}
