//! Results go to stdout, and progress to stderr.

use std::io::Write;

use crate::terminal::exit::Failure;
use crate::text::printable;

/// Writes a result to stdout as it is. A closed pipe is normal; a result that was lost is not.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::usage(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(&(serde_json::to_string_pretty(value).map_err(Failure::usage)? + "\n"))
}

/// Writes a line of progress to stderr, which may be closed.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}
