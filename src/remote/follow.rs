//! Stays with a Job until it is over: shows its drill, and passes on an interrupt.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use super::exit::RunnerExit;
use super::log_tail::LogTail;
use super::run_id;
use crate::k8s::client::archive::RunArchive;
use crate::k8s::client::jobs::JobHandle;
use crate::k8s::client::{ApiError, lease};
use crate::k8s::objects::Pod;
use crate::pods::startup;
use crate::pods::template::CONTAINER;
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::text::seconds;

/// How long to wait for a pod to go. One that takes longer is probably on a dead node.
pub const POD_REMOVAL: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const API_PATIENCE: Duration = Duration::from_mins(3);
/// The silence after which a log has lost its connection, since a drill writes several lines a second.
const SILENT_LOG: Duration = Duration::from_secs(10);

/// SIGINT and SIGTERM. SIGHUP means that the terminal is gone, which the drill is meant to outlive.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn catch() -> Result<Self, Failure> {
        let catch = |kind| signal(kind).map_err(Failure::refused);
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [first, second] = &mut self.0;
        tokio::select! {
            _ = first.recv() => {}
            _ = second.recv() => {}
        }
    }
}

/// What was seen of a Job whose pods have all ended.
pub struct Followed {
    pub tail: LogTail,
    /// Why the Job was withdrawn, if it was.
    pub withdrawn: Option<Failure>,
}

/// Shows a Job's drill until its pods have ended. An error means that the Job was left to finish by itself.
pub async fn follow(
    job: &JobHandle<'_>,
    operator: &str,
    grace: Duration,
    interrupts: &mut Interrupts,
) -> Result<Followed, Failure> {
    let follower = Follower {
        job,
        display: Display::new(),
        tail: RefCell::default(),
        runner: RefCell::default(),
        withdrawn: Cell::default(),
    };
    let outcome = tokio::select! {
        outcome = follower.until_over(grace) => outcome,
        left = follower.forward_interrupts(interrupts, operator) => Err(left),
        never = follower.read_log() => match never {},
        never = async {
            loop {
                follower.draw();
                sleep(Duration::from_millis(100)).await;
            }
        } => never,
    };
    follower.draw();
    follower.display.close().await;
    outcome.map(|()| Followed { tail: follower.tail.take(), withdrawn: follower.withdrawn.take() })
}

/// The state that the concurrent parts of [`follow`] share.
struct Follower<'a> {
    job: &'a JobHandle<'a>,
    display: Display,
    tail: RefCell<LogTail>,
    /// The name of the latest pod that has started.
    runner: RefCell<Option<String>>,
    withdrawn: Cell<Option<Failure>>,
}

/// What `until_over` remembers from one look to the next.
struct WatchState {
    /// When a pod last ran, or else when the Job was made.
    idle_since: Instant,
    over_since: Option<Instant>,
    said: String,
}

impl Follower<'_> {
    /// Polls the Job until it has ended, and waits up to `grace` for its pods.
    async fn until_over(&self, grace: Duration) -> Result<(), Failure> {
        let mut state = WatchState { idle_since: Instant::now(), over_since: None, said: String::new() };
        let mut answered = Instant::now();
        loop {
            match self.look(&mut state).await {
                Ok(true) => return Ok(()),
                // A pod on a dead node is never seen to end.
                Ok(false) if state.over_since.is_some_and(|since| since.elapsed() > grace) => return Ok(()),
                Ok(false) => answered = Instant::now(),
                Err(error) if answered.elapsed() > API_PATIENCE => {
                    let silence = seconds(API_PATIENCE.as_secs_f64());
                    return Err(Failure::new(
                        Exit::Inconclusive,
                        format!("lost sight of the drill for {silence} ({error})"),
                    ));
                }
                Err(error) => self.tell_once(&mut state, format!("Lost sight of the drill, which goes on: {error}")),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Looks at the Job once, withdraws it if it cannot start, and returns whether it and its pods have ended.
    async fn look(&self, state: &mut WatchState) -> Result<bool, ApiError> {
        let is_over = self.job.is_over().await?;
        let pods = self.job.pods().await?;
        let has_started = |pod: &&Pod| pod.status.phase == "Running" || pod.is_finished();
        if let Some(pod) = pods.iter().rfind(has_started) {
            self.runner.replace(Some(pod.metadata.name.clone()));
        }
        for pod in pods.iter().filter(|pod| is_held_by_sidecar(pod)) {
            // The Job starts the pod that restores only once this one has ended.
            if let Err(error) = self.job.delete_pod(&pod.metadata.name).await {
                let name = &pod.metadata.name;
                self.tell_once(state, format!("A sidecar keeps pod {name} from ending; delete that pod ({error})"));
            }
        }
        let archive = RunArchive::new(self.job.cluster, self.job.uid);
        if is_over {
            let lingers = state.over_since.get_or_insert_with(Instant::now).elapsed() > POD_REMOVAL;
            let has_exit = lingers && archive.read().await?.is_some_and(|run| RunnerExit::of(&run).is_some());
            return Ok(has_exit || pods.iter().all(Pod::is_finished));
        }
        let cannot_start = match pods.last() {
            Some(pod) if has_started(&pod) => {
                state.idle_since = Instant::now();
                (pod.is_finished() && archive.read().await?.is_none()).then(|| startup::early_exit(pod))
            }
            pod => {
                let events = self.job.events(pod.map_or(self.job.uid, |pod| &pod.metadata.uid)).await;
                let delay = startup::start_delay(pod, &events);
                let waited = state.idle_since.elapsed();
                // A second pod comes only after the Job's back-off.
                let patience = delay.patience
                    + if self.runner.borrow().is_some() { Duration::from_secs(30) } else { Duration::ZERO };
                if waited < patience && waited > Duration::from_secs(3) {
                    self.tell_once(state, format!("Waiting for the Job: {}", delay.why));
                }
                (waited >= patience).then_some(delay.why)
            }
        };
        if let Some(why) = cannot_start {
            self.withdraw(Failure::refused(format!("Job {} cannot start: {why}", self.job.name))).await?;
        }
        Ok(false)
    }

    /// Deletes the Job. A pod that has just begun gets SIGTERM, and keeps its rights until it has restored.
    async fn withdraw(&self, why: Failure) -> Result<(), ApiError> {
        self.withdrawn.set(self.withdrawn.take().or(Some(why)));
        self.job.delete().await
    }

    /// Stops the drill at the first interrupt, and returns at the second.
    async fn forward_interrupts(&self, interrupts: &mut Interrupts, operator: &str) -> Failure {
        interrupts.next().await;
        self.display.tell("Stopping the drill. A second Ctrl-C leaves at once.");
        let stop = async {
            while let Err(error) = self.stop(operator).await {
                if !error.is(409) {
                    self.display.tell(&format!("The drill has not been told to stop yet: {error}"));
                    sleep(Duration::from_secs(1)).await;
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            () = stop => {}
            () = interrupts.next() => {}
        }
        Failure::new(Exit::Aborted, "left before the drill had stopped")
    }

    /// Stops the drill: through the Lease once it holds that, which leaves the Job there to replace a killed pod.
    async fn stop(&self, operator: &str) -> Result<(), ApiError> {
        let cluster = self.job.cluster;
        match lease::read(cluster).await?.filter(|lease| lease.run == run_id(self.job.uid)) {
            Some(lease) => lease::ask_to_abort(cluster, &lease, operator).await,
            None => self.withdraw(Failure::new(Exit::Aborted, "interrupted before anything was changed")).await,
        }
    }

    /// Feeds the latest pod's log to the tail, and reopens it whenever it ends.
    async fn read_log(&self) -> Infallible {
        loop {
            let runner = self.runner.borrow().clone();
            if let Some(pod) = runner {
                let since = self.tail.borrow_mut().reopen();
                // The archive has the journal too, so any trouble with the log is just retried.
                match self.job.log(&pod, CONTAINER, &since).await {
                    Ok(mut log) => {
                        tracing::debug!(since, "reading the log of pod {pod}");
                        while let Ok(Some(Ok(frame))) = timeout(SILENT_LOG, log.frame()).await {
                            self.tail.borrow_mut().take(frame.data_ref().map_or(&[][..], |data| data));
                        }
                        tracing::debug!("the log of pod {pod} ended, broke or fell silent; reopening");
                    }
                    Err(error) => error.log("reopening the log"),
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    fn tell_once(&self, state: &mut WatchState, line: String) {
        if line != state.said {
            self.display.tell(&line);
            state.said = line;
        }
    }

    fn draw(&self) {
        let tail = self.tail.borrow();
        if let Some(analysis) = &tail.analysis {
            self.display.show(analysis, tail.now());
        }
    }
}

/// Whether gameday has ended in a pod that another container keeps running.
fn is_held_by_sidecar(pod: &Pod) -> bool {
    let statuses = &pod.status.container_statuses;
    let has_ended = statuses.iter().any(|status| status.name == CONTAINER && status.state.terminated.is_some());
    has_ended && !pod.is_terminating() && statuses.iter().any(|status| status.state.running.is_some())
}
