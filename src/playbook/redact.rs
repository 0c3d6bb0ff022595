//! The copy of a playbook that a run's folder keeps.

use serde_yaml::Value;
use url::Url;

use super::checked::Playbook;
use super::document::edit_each;
use super::secrets::{names_a_credential, redact_url};
use crate::model::HIDDEN;

/// The document with no secret in it, and still a valid playbook.
pub fn redact(mut document: Value, playbook: &Playbook) -> Value {
    let secrets = playbook.literal_secrets();
    edit_each(&mut document, &[], &|keys, value| {
        if let Value::String(text) = value {
            hide(text, keys, &secrets);
        }
    });
    document
}

fn hide(text: &mut String, keys: &[&str], secrets: &[String]) {
    *text = match keys {
        ["notify", "url"] => {
            Url::parse(text).map_or(HIDDEN.into(), |url| format!("{}/{HIDDEN}", url.origin().ascii_serialization()))
        }
        [.., "headers" | "metadata", name] if names_a_credential(name) => HIDDEN.to_owned(),
        ["control"] | ["targets", "url" | "path"] | ["abort", "check", "url"] | ["prometheus", "url"] => {
            redact_url(text.trim())
        }
        // An alias or a paste may have put the same secret in free text.
        [.., "command" | "undo" | "body" | "send" | "body_contains" | "hypothesis"]
        | [.., "headers" | "metadata", _] => {
            secrets.iter().fold(text.clone(), |text, secret| text.replace(secret, HIDDEN))
        }
        _ => return,
    }
}
