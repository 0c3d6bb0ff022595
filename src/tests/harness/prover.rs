//! One `gameday prove --yes`.

use std::sync::Arc;

use parking_lot::Mutex;

use super::journal::MemoryJournal;
use super::runner::{playbook_with, ports};
use super::{World, options, seconds};
use crate::analysis::proof::FixProof;
use crate::analysis::result::RunResult;
use crate::command::Commands;
use crate::drill::{self, Drill, DrillHandle, Prepared};
use crate::journal::JournalStore;
use crate::proof::{self, Fix, Host, Preview, Request, Stage};

type Hook = Box<dyn Fn(Stage, Option<&DrillHandle>)>;

/// The host of a proof, whose calls bear the name [`Prover::CLIENT`].
pub struct Prover {
    world: World,
    pub keep: bool,
    pub agrees: bool,
    /// Is called as each drill is about to begin.
    pub before_drill: Hook,
    /// Each drill that ran, with its rounds.
    pub drills: Mutex<Vec<(Stage, u32)>>,
}

impl Prover {
    pub const CLIENT: &str = "prover";

    pub fn new(world: &World) -> Self {
        Self {
            world: world.clone(),
            keep: false,
            agrees: true,
            before_drill: Box::new(|_, _| {}),
            drills: Mutex::default(),
        }
    }

    /// `changes` are to the playbook, as for [`World::start`].
    pub async fn prove(&self, changes: &str, fix: Option<&str>) -> FixProof {
        let (playbook, cluster) = (playbook_with(changes), self.world.cluster(Self::CLIENT));
        let first = Box::pin(drill::prepare(None, playbook, cluster, options(), &self.world.shell)).await.unwrap();
        let fix = fix.map(|text| Fix::parse(text, "default").unwrap());
        Box::pin(proof::prove(self, first, Request { fix, keep: self.keep, rollout_timeout: seconds(30) }))
            .await
            .unwrap()
    }
}

impl Host for Prover {
    type Error = String;

    fn commands(&self) -> Arc<dyn Commands> {
        Arc::new(self.world.shell.clone())
    }

    async fn drill(
        &self,
        stage: Stage,
        prepared: Prepared,
        enclosing: Option<&DrillHandle>,
    ) -> Result<RunResult, String> {
        (self.before_drill)(stage, enclosing);
        self.drills.lock().push((stage, prepared.options.rounds));
        let ports = ports(&self.world, &prepared.playbook, Arc::default(), self.world.shell.clone());
        Ok(Drill::start(prepared, ports).map_err(|error| error.to_string())?.run_within(enclosing).await)
    }

    async fn agree(&self, _: &[Preview]) -> Result<(), String> {
        if self.agrees { Ok(()) } else { Err("it was not confirmed".to_owned()) }
    }

    fn journal(&self) -> Result<Arc<dyn JournalStore>, String> {
        Ok(Arc::new(MemoryJournal::default()))
    }

    fn follow(&self, _: &DrillHandle) {}

    fn tell(&self, _: &str) {}
}
