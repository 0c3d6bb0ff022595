//! What each kind of step does: one file for each, behind one trait.

mod common;
mod cordon;
mod covering;
mod delete_node;
mod drain;
mod evict;
mod exec;
mod isolate;
mod kill;
mod preempt;
mod scale;
mod uncordon;
mod wait;

use std::time::Duration;

use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;

pub use self::common::planning::{Circumstances, PlannedFault, PlannedStep, Planning};
pub use self::common::stage::{Stage, StepError, Supervision};
pub use self::covering::Covering;
use crate::k8s::objects::Node;
use crate::k8s::permissions::Needs;
use crate::k8s::sim::forecast::Forecast;
use crate::model::{Change, Manner, StepKind};
use crate::playbook::{Playbook, Selection, Step};

/// One kind of step. A `wait` and an `uncordon` disrupt nothing, but are planned and run in the same way.
pub trait Fault: Sync {
    fn kind(&self) -> StepKind;

    /// How it takes pods away, which decides what evidence it needs to pass; `None` if it is no fault.
    fn manner(&self) -> Option<Manner>;

    /// Adds the permissions that it needs beyond those of any drill.
    fn add_needs(&self, needs: &mut Needs, playbook: &Playbook, default_namespace: &str);

    /// Chooses what it will hit, applies the guards and predicts the harm. It touches nothing.
    fn plan(&self, planning: &mut Planning<'_>) -> PlannedStep;

    /// Carries out one turn, on these of its planned nodes. Whatever must be put back goes through the ledger.
    fn inject<'a>(&'a self, nodes: &'a [String], stage: &'a Stage<'a>) -> Injection<'a>;

    /// The nodes that it disrupts, which a runner's pod keeps off.
    fn disrupted_nodes(&self) -> Option<&Selection> {
        None
    }

    /// Whether the drill goes on after a turn that stays blocked, or is not recovered from.
    fn continues(&self) -> bool {
        false
    }

    /// What takes its turns in place of `inject`, if it chooses each node only when that turn has come.
    fn covering<'a>(&'a self, _stage: &Stage<'a>) -> Option<Covering<'a>> {
        None
    }

    /// About how long a turn lasts that goes as `forecast` says, up to the recovery.
    fn time_for_turn(&self, forecast: &Forecast, _playbook: &Playbook) -> Duration {
        forecast.duration
    }

    /// The pod that it runs on a node, if it has one and the run has an image for it.
    fn own_pod(&self, _node: &str, _circumstances: &Circumstances) -> Option<Pod> {
        None
    }

    /// The user's commands that it runs, as written.
    fn commands(&self) -> Vec<&[String]> {
        Vec::new()
    }

    /// The longest that its undo can take, beyond requests to the API server.
    fn time_to_undo(&self) -> Duration {
        Duration::ZERO
    }

    /// The change that its command makes to `node`, or with `None` to no node, if it has such a command and an undo.
    fn command_change(&self, _node: Option<&Node>) -> Option<Change> {
        None
    }
}

/// A fault at work.
pub type Injection<'a> = BoxFuture<'a, Result<(), StepError>>;

/// The playbook's steps, in order.
pub fn all(playbook: &Playbook) -> impl Iterator<Item = &dyn Fault> {
    playbook.steps.iter().map(|step| -> &dyn Fault {
        match step {
            Step::Cordon(cordon) => cordon,
            Step::Uncordon(uncordon) => uncordon,
            Step::Drain(drain) => drain,
            Step::Evict(evict) => evict,
            Step::DeleteNode(delete_node) => delete_node,
            Step::Kill(kill) => kill,
            Step::Isolate(isolate) => isolate,
            Step::Preempt(preempt) => preempt,
            Step::Scale(scale) => scale,
            Step::Exec(exec) => exec,
            Step::Wait(wait) => wait,
        }
    })
}

/// The programs that the playbook runs, its `abort.check` included.
pub fn programs(playbook: &Playbook) -> Vec<&str> {
    let check = playbook.abort.check.as_ref().and_then(|check| check.probe.command());
    let commands = all(playbook).flat_map(Fault::commands).chain(check);
    commands.filter_map(|words| words.first()).map(String::as_str).collect()
}
