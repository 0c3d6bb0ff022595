//! Stays with a Job until it is over: shows its drill, and passes on an interrupt.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use super::tail::Tail;
use super::{job, run_id, start};
use crate::k8s::client::archive::Shelf;
use crate::k8s::client::jobs::{self, Job};
use crate::k8s::client::{ApiError, lease};
use crate::k8s::objects::Pod;
use crate::terminal::display::Display;
use crate::terminal::exit::{Exit, Failure};
use crate::text::seconds;

/// A pod that takes longer than this to go is probably on a dead node.
pub const POD_REMOVAL: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const API_PATIENCE: Duration = Duration::from_mins(3);
/// A drill writes several lines a second, so a log as silent as this has lost its connection.
const SILENT_LOG: Duration = Duration::from_secs(10);

/// SIGHUP is not among them: it means that the terminal is gone, which the drill is meant to outlive.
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
    pub tail: Tail,
    /// Why the Job was withdrawn, if it was.
    pub withdrawn: Option<Failure>,
}

/// An error means that the Job was left to finish by itself.
pub async fn follow(
    job: &Job<'_>,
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
        left = follower.pass_on(interrupts, operator) => Err(left),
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

struct Follower<'a> {
    job: &'a Job<'a>,
    display: Display,
    tail: RefCell<Tail>,
    /// The name of the latest pod that has started.
    runner: RefCell<Option<String>>,
    withdrawn: Cell<Option<Failure>>,
}

/// What `until_over` remembers from one look to the next.
struct Progress {
    /// When a pod last ran, or else when the Job was made.
    idle_since: Instant,
    over_since: Option<Instant>,
    said: String,
}

impl Follower<'_> {
    async fn until_over(&self, grace: Duration) -> Result<(), Failure> {
        let mut progress = Progress { idle_since: Instant::now(), over_since: None, said: String::new() };
        let mut answered = Instant::now();
        loop {
            match self.look(&mut progress).await {
                Ok(true) => return Ok(()),
                // A pod on a dead node is never seen to end.
                Ok(false) if progress.over_since.is_some_and(|since| since.elapsed() > grace) => return Ok(()),
                Ok(false) => answered = Instant::now(),
                Err(error) if answered.elapsed() > API_PATIENCE => {
                    let silence = seconds(API_PATIENCE.as_secs_f64());
                    return Err(Failure::new(
                        Exit::Inconclusive,
                        format!("lost sight of the drill for {silence} ({error})"),
                    ));
                }
                Err(error) => self.tell_once(&mut progress, format!("Lost sight of the drill, which goes on: {error}")),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Returns whether the Job and its pods have ended.
    async fn look(&self, progress: &mut Progress) -> Result<bool, ApiError> {
        let is_over = self.job.is_over().await?;
        let pods = self.job.pods().await?;
        let has_started = |pod: &&Pod| pod.status.phase == "Running" || pod.is_finished();
        if let Some(pod) = pods.iter().rfind(has_started) {
            self.runner.replace(Some(pod.metadata.name.clone()));
        }
        let shelf = Shelf { cluster: self.job.cluster.clone(), run: self.job.uid.to_owned() };
        if is_over {
            let lingers = progress.over_since.get_or_insert_with(Instant::now).elapsed() > POD_REMOVAL;
            let has_ending = lingers && shelf.read().await?.is_some_and(|kept| kept.ending().is_some());
            return Ok(has_ending || pods.iter().all(Pod::is_finished));
        }
        let trouble = match pods.last() {
            Some(pod) if has_started(&pod) => {
                progress.idle_since = Instant::now();
                (pod.is_finished() && shelf.read().await?.is_none()).then(|| start::last_words(pod))
            }
            pod => {
                let events = self.job.events(pod.map_or(self.job.uid, |pod| &pod.metadata.uid)).await;
                let holdup = start::holdup(pod, &events);
                let waited = progress.idle_since.elapsed();
                // A second pod comes only after the Job's back-off.
                let patience = holdup.patience
                    + if self.runner.borrow().is_some() { Duration::from_secs(30) } else { Duration::ZERO };
                if waited < patience && waited > Duration::from_secs(3) {
                    self.tell_once(progress, format!("Waiting for the Job: {}", holdup.why));
                }
                (waited >= patience).then_some(holdup.why)
            }
        };
        if let Some(why) = trouble {
            self.withdraw(Failure::refused(format!("Job {} cannot start: {why}", self.job.name))).await?;
        }
        Ok(false)
    }

    /// A pod that has just begun gets SIGTERM, and keeps its rights until it has restored.
    async fn withdraw(&self, why: Failure) -> Result<(), ApiError> {
        self.withdrawn.set(self.withdrawn.take().or(Some(why)));
        jobs::delete(self.job.cluster, &self.job.path()).await
    }

    /// Returns at the second interrupt.
    async fn pass_on(&self, interrupts: &mut Interrupts, operator: &str) -> Failure {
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

    /// Through the Lease once the drill holds it, which leaves the Job there to replace a killed pod.
    async fn stop(&self, operator: &str) -> Result<(), ApiError> {
        let cluster = self.job.cluster;
        match lease::read(cluster).await?.filter(|lease| lease.run == run_id(self.job.uid)) {
            Some(lease) => lease::ask_to_abort(cluster, &lease, operator).await,
            None => self.withdraw(Failure::new(Exit::Aborted, "interrupted before anything was changed")).await,
        }
    }

    async fn read_log(&self) -> Infallible {
        loop {
            let runner = self.runner.borrow().clone();
            if let Some(pod) = runner {
                let since = self.tail.borrow_mut().reopen();
                // The display is all that depends on the log, so any trouble with it is just retried.
                if let Ok(mut log) = self.job.log(&pod, job::CONTAINER, &since).await {
                    while let Ok(Some(Ok(frame))) = timeout(SILENT_LOG, log.frame()).await {
                        self.tail.borrow_mut().take(frame.data_ref().map_or(&[][..], |data| data));
                    }
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    fn tell_once(&self, progress: &mut Progress, line: String) {
        if line != progress.said {
            self.display.tell(&line);
            progress.said = line;
        }
    }

    fn draw(&self) {
        let tail = self.tail.borrow();
        if let Some(analysis) = &tail.analysis {
            self.display.show(analysis, tail.now());
        }
    }
}
