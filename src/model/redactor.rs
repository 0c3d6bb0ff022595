//! Takes secrets out of text.

use std::sync::Arc;

/// What stands where a secret was.
pub const HIDDEN: &str = "REDACTED";

/// The values that may reach no file, log or notification.
#[derive(Clone, Default)]
pub struct Redactor {
    all: Arc<[String]>,
    credentials: Arc<[String]>,
}

impl Redactor {
    /// `credentials` are secret wherever they stand. `others` are variables' values, which may be as plain as `prod`.
    pub fn new(credentials: Vec<String>, others: Vec<String>) -> Self {
        Self { all: usable([credentials.clone(), others].concat()), credentials: usable(credentials) }
    }

    /// Hides every secret, in text that comes from a command, a server or the cluster.
    pub fn scrub(&self, text: &str) -> String {
        hide(text, &self.all)
    }

    /// Hides credentials only, in text that the playbook's author wrote.
    ///
    /// A word there that equals a variable's value did not come from the variable. Hiding it would give the
    /// value away to anyone who has the playbook, and would spoil a stored undo.
    pub fn scrub_written(&self, text: &str) -> String {
        hide(text, &self.credentials)
    }

    /// As `scrub_written`, for each of a command's words.
    pub fn scrub_command(&self, words: &[String]) -> Vec<String> {
        words.iter().map(|word| self.scrub_written(word)).collect()
    }
}

fn usable(mut secrets: Vec<String>) -> Arc<[String]> {
    secrets.retain(|secret| !secret.is_empty() && !secret.contains(HIDDEN));
    secrets.into()
}

/// Hides each stretch that any secret covers, so that overlapping secrets leave no part of either.
fn hide(text: &str, secrets: &[String]) -> String {
    let mut spans: Vec<_> = secrets.iter().flat_map(|secret| spans_of(secret, text)).collect();
    if spans.is_empty() {
        return text.to_owned();
    }
    // Text may be scrubbed twice, and a short secret may be part of the word itself.
    spans.extend(spans_of(HIDDEN, text));
    spans.sort_unstable();
    let mut scrubbed = String::new();
    let mut copied = 0;
    for (start, end) in spans {
        if start >= copied {
            scrubbed.push_str(&text[copied..start]);
            scrubbed.push_str(HIDDEN);
        }
        copied = copied.max(end);
    }
    scrubbed + &text[copied..]
}

fn spans_of(part: &str, text: &str) -> impl Iterator<Item = (usize, usize)> {
    text.match_indices(part).map(|(start, found)| (start, start + found.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_secrets_leave_nothing_and_a_second_pass_changes_nothing() {
        let redactor = Redactor::new(vec!["abcd".into(), "cdef".into()], vec!["ED".into()]);
        let once = redactor.scrub("é abcdef ED é");
        assert_eq!(once, "é REDACTED REDACTED é");
        assert_eq!(redactor.scrub(&once), once);
    }

    #[test]
    fn written_text_loses_credentials_and_keeps_a_variables_plain_value() {
        let redactor = Redactor::new(vec!["hunter22".into()], vec!["prod".into()]);
        assert_eq!(redactor.scrub_written("prod-eu hunter22"), "prod-eu REDACTED");
        assert_eq!(redactor.scrub("prod-eu hunter22"), "REDACTED-eu REDACTED");
    }
}
