//! Commands as child processes.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Commands, Liveness, Started, group};
use crate::journal::{CommandRun, ProcessGroup};
use crate::text;

const MOST_KEPT: usize = 64 << 10;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// Something that the command started may hold its output open for good.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// Runs commands on this machine.
pub struct Processes;

impl Commands for Processes {
    fn exists(&self, program: &str) -> bool {
        is_on_path(program)
    }

    fn start(&self, words: &[String], limit: Duration, cancel: CancellationToken) -> Started {
        let child = spawn(words);
        let group = child.as_ref().ok().and_then(Child::id).map(|id| group::led_by(id as i32));
        let command = words.to_vec();
        let run = async move {
            let output = Mutex::new(Vec::new());
            let ending = match child {
                Ok(child) => follow(child, limit, cancel.cancelled(), &output).await,
                Err(error) => Err(format!("could not start: {error}")),
            };
            CommandRun {
                command,
                undo: false,
                ok: ending.is_ok(),
                status: ending.err().unwrap_or("exit 0".into()),
                output: String::from_utf8_lossy(&output.into_inner()).into_owned(),
            }
        };
        Started { group, run: Box::pin(run) }
    }

    fn liveness(&self, group: &ProcessGroup) -> Liveness {
        group::liveness(group)
    }

    fn end(&self, group: &ProcessGroup) -> BoxFuture<'_, ()> {
        Box::pin(group::end(group.clone(), GRACE))
    }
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

fn is_on_path(program: &str) -> bool {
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
    use super::*;

    async fn shell(script: &str, limit_ms: u64) -> CommandRun {
        start(&["sh", "-c", script], limit_ms).run.await
    }

    fn start(words: &[&str], limit_ms: u64) -> Started {
        let words: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        Processes.start(&words, Duration::from_millis(limit_ms), CancellationToken::new())
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_command_is_found_by_its_group_until_all_of_it_has_ended_and_no_namesake_is_taken_for_it() {
        let started = start(&["sh", "-c", "trap '' TERM; sleep 60 & wait"], 60_000);
        let group = started.group.clone().unwrap();
        assert_eq!(Processes.liveness(&group), Liveness::Running);
        assert_eq!(Processes.liveness(&ProcessGroup { started: group.started + 1, ..group.clone() }), Liveness::Gone);
        assert_eq!(Processes.liveness(&ProcessGroup { place: "elsewhere".into(), ..group.clone() }), Liveness::Unknown);
        Processes.end(&group).await;
        // Nothing has reaped it yet, and a zombie cannot act.
        assert_eq!(Processes.liveness(&group), Liveness::Gone);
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
        assert!(is_on_path("sh") && !is_on_path("./no-such-program") && !is_on_path("/"));
        let run = start(&["./no-such-program"], 1000).run.await;
        assert!(run.status.starts_with("could not start"), "{run:?}");
    }
}
