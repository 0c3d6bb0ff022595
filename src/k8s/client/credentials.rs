//! Explains the client's errors without quoting credentials, which a plugin's output may hold.

use kube::client::AuthError;

use crate::text::clipped;

/// The innermost cause, which is the one that says something.
pub fn cause_of(error: kube::Error) -> String {
    let error = anyhow::Error::from(error);
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            let said = String::from_utf8_lossy(&out.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
            let said = if said.is_empty() { "it gave no reason".into() } else { clipped(&said, 500) };
            format!("the credential plugin failed ({}): {said}", out.status)
        }
        Some(AuthError::AuthExecStart(why)) => format!("the credential plugin cannot be started: {why}"),
        Some(AuthError::AuthExecParse(_)) => "the credential plugin printed no ExecCredential".into(),
        _ => error.root_cause().to_string(),
    }
}
