//! The order of a drill: baseline, then for each round its steps, the recovery and the undo.

use std::time::Duration;

use chrono::Utc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::halt::{Halt, Halted};
use super::ledger::Ledger;
use super::lock::Lock;
use super::observer::Observer;
use super::preflight::look;
use super::recorder::Recorder;
use super::{progress, supervisor};
use crate::analysis::Analysis;
use crate::journal::Record;
use crate::k8s::client::Cluster;
use crate::model::{Change, StopCause, Time};
use crate::plan::{Facts, Plan, guards};
use crate::playbook::Playbook;

const LOOK: Duration = Duration::from_millis(50);
/// How long requests go on after a cordon is lifted, which moves no pod.
const AFTER_UNCORDON: Duration = Duration::from_secs(1);
/// The longest that the load goes on after the undo, if the targets had not recovered before it either.
const SECOND_CHANCE: Duration = Duration::from_secs(30);

pub struct Drill {
    pub playbook: Playbook,
    pub cluster: Cluster,
    pub facts: Facts,
    pub recorder: Recorder,
    pub halt: Halt,
    pub lock: Lock,
    pub ledger: Ledger,
    pub observer: Observer,
}

impl Drill {
    /// Whatever is still changed when this returns, the caller undoes.
    pub async fn play(&self, mut plan: Plan, rounds: u32) -> Result<(), Halted> {
        let mut guardians = JoinSet::new();
        guardians.spawn(supervisor::keep_time(self.playbook.clone(), self.recorder.clone(), self.halt.clone()));
        self.recorder
            .record(Record::Findings { findings: plan.findings.clone(), not_checked: plan.not_checked.clone() });
        self.halt.unless(self.baseline()).await?.map_err(|why| self.refuse(why))?;
        // Not cancelled half way, which could leave the Lease held.
        self.lock.take(&self.holder()).await.map_err(|why| self.refuse(why))?;

        let abort = &self.playbook.abort;
        guardians.spawn(supervisor::enforce_limits(abort.clone(), self.recorder.clone(), self.halt.clone()));
        if let Some(check) = abort.check.clone() {
            guardians.spawn(supervisor::keep_checking(check, self.halt.clone()));
        }
        for round in 1..=rounds {
            if round > 1 {
                plan = self.halt.unless(self.replan(round)).await?.map_err(|why| self.refuse(why))?;
            }
            self.recorder.record(Record::RoundBegan { round });
            self.round(&plan, round == rounds).await?;
        }
        Ok(())
    }

    /// A refusal counts as one only while nothing has been touched.
    pub(super) fn refuse(&self, why: String) -> Halted {
        let untouched = self.ledger.position() == 0 && !self.recorder.ask(|analysis| analysis.has_faults());
        self.halt.stop(if untouched { StopCause::Refused } else { StopCause::Step }, why)
    }

    fn holder(&self) -> String {
        self.recorder.ask(|analysis| {
            let header = analysis.header();
            let since = header.started_at.format("%Y-%m-%d %H:%M:%S UTC");
            format!("{}, run by {} since {since}", header.playbook, header.setting.operator)
        })
    }

    async fn baseline(&self) -> Result<(), String> {
        let baseline = self.playbook.baseline;
        let end = self.recorder.clock.now() + baseline.duration;
        self.announce_wait("a healthy baseline", baseline.duration);
        let slowest = self.playbook.targets.iter().map(|target| target.timeout).max().unwrap_or_default();
        let limit = baseline.duration + 2 * slowest + Duration::from_secs(30);
        let tallies = self.until(limit, |analysis| analysis.tallies(end)).await;
        let tallies = tallies.ok_or("the baseline's requests never ended; this machine may be overloaded")?;
        for (target, tally) in self.playbook.targets.iter().zip(tallies) {
            progress::judge_baseline(&tally, baseline.min_availability)
                .map_err(|why| format!("the baseline of target {} is unhealthy: {why}", target.name))?;
        }
        if let Some(check) = &self.playbook.abort.check {
            supervisor::check(check).await.map_err(|why| format!("abort.check fails before any fault: {why}"))?;
        }
        // The prompt may have stood for hours.
        let closed = self.playbook.safety.window.as_ref().and_then(|window| guards::outside(window, Utc::now()));
        closed.map_or(Ok(()), Err)
    }

    async fn replan(&self, round: u32) -> Result<Plan, String> {
        let snapshot = look(&self.cluster, &self.playbook).await.map_err(|error| error.to_string())?;
        let plan = Plan::new(&self.playbook, &snapshot, &Facts { now: Utc::now(), ..self.facts.clone() }, round);
        plan.refusal().map_or(Ok(plan), |why| Err(format!("round {round} is refused: {why}")))
    }

    async fn round(&self, plan: &Plan, is_last: bool) -> Result<(), Halted> {
        let mut acted = self.recorder.clock.now();
        for (step, planned) in self.playbook.steps.iter().zip(&plan.steps) {
            self.step(step, planned, plan, &mut acted).await?;
        }
        let recovery = self.playbook.recovery;
        let unrecovered = self.recovery(acted, recovery.timeout).await?;
        let limit = if unrecovered.is_some() { recovery.timeout.min(SECOND_CHANCE) } else { recovery.timeout };
        let may_be_stranded =
            unrecovered.is_some() && !self.ledger.holds_more_than_cordons() && self.ledger.holds_cordons();
        let restored = self.hand_back(0, limit).await?;
        if may_be_stranded {
            self.announce_wait("the endpoints, now that the nodes are back", limit);
            self.halt.unless(self.until(limit, |analysis| analysis.is_whole().then_some(()))).await?;
        }
        match unrecovered {
            _ if is_last => Ok(()),
            Some(what) => Err(self
                .halt
                .stop(StopCause::NotRecovered, format!("no further round, after waiting in vain for {what}"))),
            None if !restored => {
                Err(self.halt.stop(StopCause::Step, "no further round, since a change was not undone"))
            }
            None => Ok(()),
        }
    }

    /// Waits until the targets have recovered and been quiet since `since`. Returns what did not.
    pub(super) async fn recovery(&self, since: Time, limit: Duration) -> Result<Option<String>, Halted> {
        self.announce_wait("the targets to recover and settle", limit);
        let tolerated = self.playbook.baseline.min_availability;
        let mut pending = None;
        let settled = self.until(limit, |analysis| {
            pending = progress::unsettled(analysis, since, tolerated);
            pending.is_none().then_some(())
        });
        if self.halt.unless(settled).await?.is_none() {
            self.recorder.record(Record::RecoveryTimedOut);
        }
        Ok(pending)
    }

    /// Undoes the changes from `position` on, and keeps the load on until that has had its effect.
    pub(super) async fn hand_back(&self, position: usize, limit: Duration) -> Result<bool, Halted> {
        let quiet = if self.ledger.holds_more_than_cordons() { self.playbook.recovery.settle } else { AFTER_UNCORDON };
        let restored = self.undo(|id, _| id >= position).await;
        let (since, tolerated) = (self.recorder.clock.now(), self.playbook.baseline.min_availability);
        if quiet > AFTER_UNCORDON {
            self.announce_wait("the targets to settle after the undo", limit);
        }
        self.halt.unless(self.until(limit, |analysis| analysis.is_calm(since, quiet, tolerated).then_some(()))).await?;
        Ok(restored)
    }

    pub(super) async fn undo(&self, chosen: impl Fn(usize, &Change) -> bool) -> bool {
        self.see_through(self.ledger.undo(chosen, self.halt.check().is_err())).await
    }

    /// Finishes work that a stop must not cut short. No cordon waits for it, though.
    pub(super) async fn see_through<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Ok(done) = self.halt.unless(&mut work).await {
            return done;
        }
        tokio::join!(work, self.ledger.undo(|_, change| matches!(change, Change::Cordon { .. }), true)).0
    }

    pub(super) fn announce_wait(&self, what: &str, limit: Duration) {
        self.recorder.record(Record::Waiting { what: what.to_owned(), limit });
    }

    /// Asks the analysis until it has an answer, or `limit` has passed.
    pub(super) async fn until<T>(&self, limit: Duration, mut answer: impl FnMut(&Analysis) -> Option<T>) -> Option<T> {
        let asking = async {
            loop {
                let answer = self.recorder.ask(|analysis| {
                    analysis.apply_control();
                    answer(analysis)
                });
                match answer {
                    Some(answer) => return answer,
                    None => sleep(LOOK).await,
                }
            }
        };
        timeout(limit, asking).await.ok()
    }
}
