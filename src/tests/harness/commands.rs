//! A stand-in for the programs that playbooks run.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use apiserver::ApiServer;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::command::{Commands, Liveness, Started};
use crate::journal::{CommandRun, ProcessGroup};

const PROGRAMS: [&str; 7] = ["stop", "start", "set", "unset", "is-unset", "fail", "after"];
/// How long a program takes. It has its effect at the end.
const RUN_TIME: Duration = Duration::from_millis(100);

/// Runs these programs, which outlive whoever started them:
///
/// - `stop NODE` and `start NODE` switch its machine off and on;
/// - `set FLAG` and `unset FLAG` change something outside the cluster, and `is-unset FLAG` fails while it is set;
/// - `fail` does just that;
/// - `after SECONDS PROGRAM...` waits first.
#[derive(Clone)]
pub struct Shell {
    server: ApiServer,
    state: Arc<Mutex<State>>,
    /// Whether the process that has this handle has been killed.
    is_dead: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    flags: BTreeSet<String>,
    panics: bool,
    /// Each command line that was started, and its task. The index is its process group.
    processes: Vec<(String, AbortHandle)>,
}

impl Shell {
    pub fn new(server: ApiServer) -> Self {
        Self { server, state: Arc::default(), is_dead: Arc::default() }
    }

    /// A handle for one more process on the same machine.
    pub fn for_process(&self) -> Self {
        Self { is_dead: Arc::default(), ..self.clone() }
    }

    /// From now on this handle neither starts a command nor ends one.
    pub fn die(&self) {
        self.is_dead.store(true, Ordering::SeqCst);
    }

    /// Has whoever starts a command from now on panic, as on an internal error.
    pub fn panic_on_start(&self) {
        self.state.lock().panics = true;
    }

    pub fn flags(&self) -> Vec<String> {
        self.state.lock().flags.iter().cloned().collect()
    }

    pub fn set_flag(&self, flag: &str) {
        self.state.lock().flags.insert(flag.to_owned());
    }

    /// Every command line that was started, in order.
    pub fn history(&self) -> Vec<String> {
        self.state.lock().processes.iter().map(|(line, _)| line.clone()).collect()
    }

    /// Waits until no command is running.
    pub async fn idle(&self) {
        while self.state.lock().processes.iter().any(|(_, task)| !task.is_finished()) {
            sleep(RUN_TIME).await;
        }
    }

    async fn execute(self, words: Vec<String>) -> bool {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let (wait, words) = match words.as_slice() {
            ["after", seconds, rest @ ..] => (Duration::from_secs(seconds.parse().unwrap()), rest),
            words => (RUN_TIME, words),
        };
        sleep(wait).await;
        match *words {
            ["stop", node] => self.server.set_power(node, false),
            ["start", node] => self.server.set_power(node, true),
            ["set", flag] => self.set_flag(flag),
            ["unset", flag] => self.state.lock().flags.retain(|set| set != flag),
            ["is-unset", flag] => return !self.state.lock().flags.contains(flag),
            _ => return false,
        }
        true
    }

    fn task(&self, group: &ProcessGroup) -> AbortHandle {
        self.state.lock().processes[group.id as usize].1.clone()
    }
}

impl Commands for Shell {
    fn exists(&self, program: &str) -> bool {
        PROGRAMS.contains(&program)
    }

    fn start(&self, words: &[String], limit: Duration, cancel: CancellationToken) -> Started {
        if self.is_dead.load(Ordering::SeqCst) {
            return Started { group: None, run: Box::pin(pending()) };
        }
        assert!(!self.state.lock().panics, "on purpose");
        let mut task = tokio::spawn(self.clone().execute(words.to_vec()));
        let mut state = self.state.lock();
        let group = ProcessGroup { id: state.processes.len() as i32, place: "here".to_owned(), session: 0, started: 0 };
        state.processes.push((words.join(" "), task.abort_handle()));

        let (command, is_dead) = (words.to_vec(), self.is_dead.clone());
        let run = async move {
            let ending = cancel.run_until_cancelled(timeout(limit, &mut task)).await;
            if !is_dead.load(Ordering::SeqCst) {
                task.abort();
            }
            let ok = matches!(ending, Some(Ok(Ok(true))));
            CommandRun { command, undo: false, ok, status: format!("exit {}", u8::from(!ok)), output: String::new() }
        };
        Started { group: Some(group), run: Box::pin(run) }
    }

    fn liveness(&self, group: &ProcessGroup) -> Liveness {
        if self.task(group).is_finished() { Liveness::Gone } else { Liveness::Running }
    }

    fn end(&self, group: &ProcessGroup) -> BoxFuture<'_, ()> {
        self.task(group).abort();
        Box::pin(sleep(RUN_TIME))
    }
}
