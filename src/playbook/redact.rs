//! The copy of a playbook that a run's folder keeps.

use url::Url;

use super::checked::Playbook;
use super::document::{Node, Value};
use super::secrets::{names_a_credential, redact_url};
use crate::model::HIDDEN;

/// The tree with no secret in it, and still a valid playbook.
pub fn redact(mut root: Node, playbook: &Playbook) -> Node {
    hide(&mut root, &mut Vec::new(), &playbook.literal_secrets());
    root
}

fn hide(node: &mut Node, keys: &mut Vec<String>, secrets: &[String]) {
    match &mut node.value {
        Value::Nothing => {}
        Value::List(items) => items.iter_mut().for_each(|item| hide(item, keys, secrets)),
        Value::Map(entries) => {
            for entry in entries {
                keys.push(entry.key.clone());
                hide(&mut entry.value, keys, secrets);
                keys.pop();
            }
        }
        Value::Text(text) => {
            *text = match keys.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["notify", "url"] => Url::parse(text)
                    .map_or(HIDDEN.into(), |url| format!("{}/{HIDDEN}", url.origin().ascii_serialization())),
                [.., "headers", name] if names_a_credential(name) => HIDDEN.to_owned(),
                ["control"] | ["targets", "url" | "path"] | ["abort", "check", "url"] => redact_url(text.trim()),
                // An alias or a paste may have put the same secret in free text.
                [.., "command" | "undo" | "body" | "body_contains" | "hypothesis"] | [.., "headers", _] => {
                    secrets.iter().fold(text.clone(), |text, secret| text.replace(secret, HIDDEN))
                }
                _ => return,
            }
        }
    }
}
