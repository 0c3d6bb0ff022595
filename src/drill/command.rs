//! Runs a user's command: no shell, no input, and a deadline.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::journal::CommandRun;
use crate::text;

const MOST_KEPT: usize = 64 << 10;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// Something that the command started may hold its output open for good.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// The command is ended at `limit`, or when `cancel` resolves.
pub async fn run(words: &[String], limit: Duration, cancel: impl Future<Output = ()>) -> CommandRun {
    let output = Mutex::new(Vec::new());
    let ending = match spawn(words) {
        Ok(child) => follow(child, limit, cancel, &output).await,
        Err(error) => Err(format!("could not start: {error}")),
    };
    CommandRun {
        command: words.to_vec(),
        undo: false,
        ok: ending.is_ok(),
        status: ending.err().unwrap_or("exit 0".into()),
        output: String::from_utf8_lossy(&output.into_inner()).into_owned(),
    }
}

/// Why a command failed, with its last line of output.
pub fn complaint(run: &CommandRun) -> String {
    let last = run.output.lines().rfind(|line| !line.trim().is_empty());
    let said = last.map(|line| format!(": {}", line.trim())).unwrap_or_default();
    format!("`{}` failed ({}){said}", text::shell(&run.command), run.status)
}

fn spawn(words: &[String]) -> std::io::Result<Child> {
    let (program, arguments) = words.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    // In a group of its own, Ctrl-C at the terminal cannot cut an undo short.
    command.args(arguments).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.kill_on_drop(true).spawn()
}

async fn follow(
    mut child: Child,
    limit: Duration,
    cancel: impl Future<Output = ()>,
    output: &Mutex<Vec<u8>>,
) -> Result<(), String> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let listen = async {
        tokio::join!(keep_tail(stdout, output), keep_tail(stderr, output));
        std::future::pending().await
    };
    let wait = async {
        let ending = tokio::select! {
            status = child.wait() => match status {
                Ok(status) if status.success() => Ok(()),
                Ok(status) => Err(status.code().map_or(status.to_string(), |code| format!("exit {code}"))),
                Err(error) => Err(error.to_string()),
            },
            () = sleep(limit) => Err(format!("timed out after {}", text::seconds(limit.as_secs_f64()))),
            () = cancel => Err("ended, since the drill was stopping".to_owned()),
        };
        terminate(&mut child).await;
        sleep(LAST_WORDS).await;
        ending
    };
    tokio::select! {
        ending = wait => ending,
        never = listen => never,
    }
}

/// Ends the command's whole group, if the command is still running.
async fn terminate(child: &mut Child) {
    let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) else { return };
    let _ = kill_process_group(group, Signal::TERM);
    let _ = timeout(GRACE, child.wait()).await;
    let _ = kill_process_group(group, Signal::KILL);
}

async fn keep_tail(stream: Option<impl AsyncRead + Unpin>, output: &Mutex<Vec<u8>>) {
    let Some(mut stream) = stream else { return };
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        let mut output = output.lock();
        output.extend_from_slice(&chunk[..length]);
        let excess = output.len().saturating_sub(MOST_KEPT);
        output.drain(..excess);
    }
}

/// Whether a program could be started, as far as the file system shows.
pub fn exists(program: &str) -> bool {
    let is_executable =
        |path: PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    if program.contains('/') {
        return is_executable(Path::new(program).to_owned());
    }
    let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    std::env::split_paths(&folders).any(|folder| is_executable(folder.join(program)))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    async fn shell(script: &str, limit_ms: u64) -> CommandRun {
        run(&["sh", "-c", script].map(String::from), Duration::from_millis(limit_ms), pending()).await
    }

    #[tokio::test]
    async fn a_failure_is_told_with_its_status_and_last_words() {
        let run = shell("echo first; echo no such zone >&2; exit 3", 60_000).await;
        assert!(!run.ok && run.output.contains("first") && run.output.contains("no such zone"), "{run:?}");
        assert_eq!(run.status, "exit 3");
    }

    #[tokio::test]
    async fn a_command_that_ignores_sigterm_and_never_stops_talking_is_ended_and_bounded() {
        let run = shell("trap '' TERM; while :; do echo 0123456789; sleep 0; done", 200).await;
        assert_eq!(run.status, "timed out after 200 ms");
        assert!(run.output.len() <= MOST_KEPT);
    }

    #[tokio::test]
    async fn a_missing_program_is_a_failure_that_can_be_foreseen() {
        assert!(exists("sh") && !exists("./no-such-program") && !exists("/"));
        let run = run(&["./no-such-program".into()], Duration::from_secs(1), pending()).await;
        assert!(run.status.starts_with("could not start"), "{run:?}");
    }
}
