//! Proves a fix: drills, applies it, waits for the rollout, drills again, compares, and reverts.
//!
//! Like `drill`, it has no terminal, signal or folder. Its [`Host`] has those, and runs the drills.

mod diff;
mod file;
mod preview;
mod rollout;
mod session;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::time::sleep;

pub use self::file::Fix;
pub use self::preview::{Preview, preview};
use self::session::Session;
use crate::analysis::compare::{TELLING_ROUNDS, compare};
use crate::analysis::proof::{self, Cleanup, FixProof, Outcome};
use crate::analysis::result::RunResult;
use crate::changes::ChangeError;
use crate::command::Commands;
use crate::drill::{self, DrillHandle, Options, Prepared};
use crate::faults::{self, Fault};
use crate::journal::JournalStore;
use crate::k8s::client::Cluster;
use crate::model::FixedObject;
use crate::plan::guards;
use crate::playbook::{Playbook, Selection};
use crate::report;

/// For kube-proxy and the like to follow the last pod of a rollout.
const ROUTING_LAG: Duration = Duration::from_secs(2);

/// What the user asked for.
pub struct Request {
    /// `None` is the first drill's `fixes.yaml`.
    pub fix: Option<Fix>,
    /// Leaves a proved fix in place.
    pub keep: bool,
    pub rollout_timeout: Duration,
}

/// Which of a proof's drills one is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Before,
    /// In place of the first, with more rounds.
    BeforeAgain,
    After,
}

/// A proof's surroundings.
pub trait Host {
    /// Why a drill did not begin.
    type Error: std::fmt::Display;

    fn commands(&self) -> Arc<dyn Commands>;

    /// Runs a drill, and stops it when `enclosing` is stopped.
    async fn drill(
        &self,
        stage: Stage,
        prepared: Prepared,
        enclosing: Option<&DrillHandle>,
    ) -> Result<RunResult, Self::Error>;

    /// Shows the fix, and asks whether to apply it.
    async fn agree(&self, previews: &[Preview]) -> Result<(), Self::Error>;

    /// Begins the journal of the fix's own changes.
    fn journal(&self) -> Result<Arc<dyn JournalStore>, Self::Error>;

    /// Takes the handle by which the fix's trial can be stopped.
    fn follow(&self, session: &DrillHandle);

    fn tell(&self, line: &str);
}

/// One proof, under way.
struct Prover<'a, H> {
    host: &'a H,
    request: Request,
    playbook: Playbook,
    cluster: Cluster,
    options: Options,
}

/// Whether a step names its nodes, which later rounds may then find empty.
pub fn names_its_nodes(playbook: &Playbook) -> bool {
    faults::all(playbook).filter_map(Fault::disrupted_nodes).any(|nodes| matches!(nodes, Selection::Named(_)))
}

/// Runs a proof whose first drill has been agreed to. It fails only if that does not begin.
pub async fn prove<H: Host>(host: &H, first: Prepared, request: Request) -> Result<FixProof, H::Error> {
    // Both drills draw the same nodes.
    let options = Options { seed: Some(first.plan.seed), ..first.options.clone() };
    let mut prover =
        Prover { host, request, playbook: first.playbook.clone(), cluster: first.cluster.clone(), options };
    let before = host.drill(Stage::Before, first, None).await?;
    let mut proof = FixProof {
        outcome: Outcome::NoFirstFailure,
        before,
        after: None,
        fix: Vec::new(),
        left_out: Vec::new(),
        cleanup: Cleanup::default(),
    };
    proof.outcome = prover.carry_on(&mut proof).await.unwrap_or_else(|early| early);
    Ok(proof)
}

impl<H: Host> Prover<'_, H> {
    /// All that follows the first drill. An `Err` is an outcome that cuts it short.
    async fn carry_on(&mut self, proof: &mut FixProof) -> Result<Outcome, Outcome> {
        proof::after_first_drill(&proof.before).map_or(Ok(()), Err)?;
        if proof::is_slight(&proof.before) && self.options.rounds < TELLING_ROUNDS as u32 {
            self.host.tell(&format!(
                "So few failures could be chance, so the drill is repeated for {TELLING_ROUNDS} rounds."
            ));
            self.options.rounds = TELLING_ROUNDS as u32;
            let again = self.prepare(self.options.clone()).await.map_err(Outcome::Refused)?;
            proof.before = self.host.drill(Stage::BeforeAgain, again, None).await.map_err(refused)?;
            proof::after_first_drill(&proof.before).map_or(Ok(()), Err)?;
        }
        let fix = match self.request.fix.take() {
            Some(fix) => fix,
            None => Fix::parse(&report::fixes(&proof.before), &self.cluster.namespace).map_err(refused)?,
        };
        proof.left_out.clone_from(&fix.forbidden);
        if fix.documents.is_empty() {
            return Err(Outcome::NoPatch);
        }
        let previews = preview(&self.cluster, &fix).await.map_err(refused)?;
        if previews.is_empty() {
            return Err(Outcome::NoChange);
        }
        proof.fix = previews.iter().map(|preview| preview.change.clone()).collect();
        self.host.agree(&previews).await.map_err(refused)?;

        let (journal, commands) = (self.host.journal().map_err(refused)?, self.host.commands());
        let session =
            Session::start(&self.playbook, &self.cluster, &self.options, &proof.before.setting, journal, commands);
        self.host.follow(&session.handle);
        let outcome = self.try_fix(&session, &previews, proof).await.unwrap_or_else(|early| early);
        // Whatever else was seen, a fix that did not stand was not what was tested.
        let outcome = if session.handle.stop().is_some() { session.stopped() } else { outcome };
        let is_restored = proof.drills().all(|drill| drill.restored);
        let keep = self.request.keep && outcome == Outcome::Proved && is_restored;
        proof.cleanup = self.clean_up(&session, &objects(&previews), keep).await;
        session.end().await;
        Ok(outcome)
    }

    async fn try_fix(&self, session: &Session, previews: &[Preview], proof: &mut FixProof) -> Result<Outcome, Outcome> {
        let (objects, limit) = (objects(previews), self.request.rollout_timeout);
        let switch = &session.handle.switch;
        session.take_lease().await.map_err(Outcome::Refused)?;
        // A rollout on top of other trouble could not be told from it, or be waited for.
        let whole =
            switch.unless(rollout::await_all(&self.cluster, &objects, limit)).await.map_err(|_| session.stopped())?;
        whole.map_err(|why| Outcome::Refused(format!("it is not whole even without the fix: {why}")))?;
        let closed = self.playbook.safety.window.as_ref().and_then(|window| guards::outside(window, Utc::now()));
        closed.map_or(Ok(()), |why| Err(Outcome::Refused(why)))?;

        self.host.tell("Applying the fix, and waiting for its rollout.");
        session.apply(previews).await.map_err(|error| match error {
            ChangeError::Stopped => session.stopped(),
            ChangeError::Failed(why) => Outcome::NotApplied(why),
        })?;
        let after = tokio::select! {
            after = self.drill_with_fix(session, &objects, &proof.before) => after,
            never = session.guard(previews) => match never {},
        };
        let standing = session.check_standing(previews).await;
        let after = after?;
        let comparison = compare(&proof.before, &after, &[]);
        let outcome = proof::judge(&proof.before, &after, &comparison, &proof.fix);
        proof.after = Some((after, comparison));
        standing
            .map_err(|error| Outcome::Stopped(format!("whether the fix still stood could not be seen: {error}")))?;
        Ok(outcome)
    }

    async fn drill_with_fix(
        &self,
        session: &Session,
        objects: &[FixedObject],
        before: &RunResult,
    ) -> Result<RunResult, Outcome> {
        let preparing = async {
            let rolled_out = rollout::await_all(&self.cluster, objects, self.request.rollout_timeout).await;
            rolled_out.map_err(|why| Outcome::NotRolledOut { waited: self.request.rollout_timeout, why })?;
            sleep(ROUTING_LAG).await;
            self.prepare(session.enclose(self.options.clone())).await.map_err(Outcome::NoSecondDrill)
        };
        let mut prepared = session.handle.switch.unless(preparing).await.map_err(|_| session.stopped())??;
        if proof::may_be_a_race(before, &prepared.plan.findings) && prepared.options.rounds < TELLING_ROUNDS as u32 {
            self.host.tell(&format!("One clean round could be luck, so the second drill has {TELLING_ROUNDS}."));
            prepared.options.rounds = TELLING_ROUNDS as u32;
        }
        let drilled = self.host.drill(Stage::After, prepared, Some(&session.handle)).await;
        drilled.map_err(|error| Outcome::NoSecondDrill(error.to_string()))
    }

    async fn clean_up(&self, session: &Session, objects: &[FixedObject], keep: bool) -> Cleanup {
        let reverts = !keep && session.handle.ledger.position() > 0;
        if reverts {
            self.host.tell("Reverting the fix, and waiting for that to roll out.");
        }
        let changes = session.settle(keep).await;
        let mut not_rolled_back = None;
        if reverts && changes.iter().all(|change| change.undone) {
            not_rolled_back = rollout::await_all(&self.cluster, objects, self.request.rollout_timeout).await.err();
        }
        Cleanup { changes, is_kept: keep, not_rolled_back }
    }

    /// Plans a further drill, under the same guards as the first.
    async fn prepare(&self, options: Options) -> Result<Prepared, String> {
        let commands = self.host.commands();
        let preparing = drill::prepare(None, self.playbook.clone(), self.cluster.clone(), options, &*commands);
        let prepared = Box::pin(preparing).await.map_err(|error| error.to_string())?;
        prepared.refusal().map_or(Ok(prepared), Err)
    }
}

fn objects(previews: &[Preview]) -> Vec<FixedObject> {
    previews.iter().map(|preview| preview.change.object.clone()).collect()
}

fn refused(why: impl std::fmt::Display) -> Outcome {
    Outcome::Refused(format!("{why:#}"))
}
