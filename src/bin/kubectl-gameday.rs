//! The name under which kubectl finds a plugin. It hands over to the `gameday` installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().and_then(std::fs::canonicalize).map(|own| own.with_file_name("gameday"));
    let program = beside.ok().filter(|program| program.exists()).unwrap_or("gameday".into());
    let error = Command::new(program).args(std::env::args_os().skip(1)).exec();
    eprintln!("kubectl-gameday: cannot run gameday, which must be beside it or on PATH: {error}");
    ExitCode::from(2)
}
