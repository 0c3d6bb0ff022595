//! Asks before anything is changed.

use std::io::{IsTerminal, Write};

use crate::terminal::exit::Failure;

pub async fn agree(question: &str, yes: bool) -> Result<(), Failure> {
    if yes {
        return Ok(());
    }
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Err(Failure::usage("there is no terminal to ask on, so nothing was changed; pass --yes to go ahead"));
    }
    let _ = write!(std::io::stderr(), "{} [y/N] ", crate::text::printable(question));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match answer {
        Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        _ => Err(Failure::refused("not confirmed, so nothing was changed")),
    }
}
