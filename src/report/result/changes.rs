//! What a run changed, and the command that puts each change right by hand.

use crate::analysis::log::LoggedChange;
use crate::analysis::result::ChangeResult;
use crate::journal::Setting;
use crate::model::Change;
use crate::text;

/// What an operator can do about a change.
enum Remedy {
    /// Run this shell command.
    Command(String),
    /// Nothing undoes it; this sentence says what to do instead.
    Irreversible(String),
}

/// The changes that can be undone, and a sentence on each that cannot.
pub fn results(changes: &[LoggedChange], setting: &Setting) -> (Vec<ChangeResult>, Vec<String>) {
    let (mut results, mut irreversible) = (Vec::new(), Vec::new());
    for logged in changes {
        match remedy(logged.change.as_ref(), setting) {
            Remedy::Command(command) => results.push(ChangeResult {
                change: description(logged),
                undone: logged.undone,
                detail: logged.detail.clone(),
                undo_command: logged.by_hand.clone().unwrap_or(command),
            }),
            // One that the API refused is recorded as undone.
            Remedy::Irreversible(_) if logged.undone => {}
            Remedy::Irreversible(sentence) => irreversible.push(sentence),
        }
    }
    (results, irreversible)
}

/// `cordoned n1`.
pub fn description(logged: &LoggedChange) -> String {
    match &logged.change {
        Some(change) => change.describe(),
        None => "made a change that only a later gameday can read and undo".to_owned(),
    }
}

fn remedy(change: Option<&Change>, setting: &Setting) -> Remedy {
    let context: &[&str] = if setting.in_cluster { &[] } else { &["--context", &setting.context] };
    match change {
        None | Some(Change::Cordon { .. } | Change::Isolate { .. } | Change::Fix { .. } | Change::LeaseNote { .. }) => {
            Remedy::Command(text::shell(&[&["gameday", "restore"], context].concat()))
        }
        Some(Change::Kill { undo, .. } | Change::Exec { undo, .. }) => Remedy::Command(text::shell(undo)),
        Some(Change::Scale { resource, namespace, name, from, .. }) => {
            let (object, replicas) = (format!("{resource}/{name}"), format!("--replicas={from}"));
            Remedy::Command(text::shell(
                &[&["kubectl"], context, &["-n", namespace, "scale", &object, &replicas]].concat(),
            ))
        }
        Some(Change::DeleteNode { node, .. }) => Remedy::Irreversible(format!(
            "Node {node} was deleted and will not return by itself: restart its kubelet to register it again, \
             then put back any labels and taints that were set by hand."
        )),
    }
}
