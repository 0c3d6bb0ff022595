//! Faults that name no node: `scale` and `exec`.

use super::Setback;
use crate::drill::command;
use crate::drill::course::Drill;
use crate::drill::ledger::Attempt;
use crate::drill::recorder::Recorder;
use crate::journal::{CommandRun, FaultStart, Record};
use crate::k8s::client::{SHORT_RETRY, retry, workloads};
use crate::k8s::objects::{Snapshot, Workload};
use crate::model::{Change, StepKind};
use crate::plan::aim::template_pod;
use crate::plan::{self, Plan, guards};
use crate::playbook::{Action, WorkloadRef};
use crate::text;

impl Drill {
    pub(super) async fn scale(
        &self,
        wanted: &WorkloadRef,
        to: u32,
        allow_hpa: bool,
        plan: &Plan,
    ) -> Result<(), Setback> {
        let snapshot = self.fresh_snapshot().await?;
        let workload = guards::scalable(&snapshot, wanted, allow_hpa, &self.facts.namespace);
        let workload = workload.map_err(|refusal| Setback::Refused(refusal.message))?;
        let (resource, from) = (wanted.resource, workload.replicas());
        let (namespace, name) = (workload.metadata.namespace.clone(), workload.metadata.name.clone());
        let start = FaultStart {
            displaced: from.saturating_sub(to) as usize,
            wanted: wanted_after(workload, to, &snapshot, plan),
            ..nodeless(StepKind::Scale, format!("{} from {from} to {to}", workload.object()))
        };
        drop(snapshot);
        self.begin_fault(start).await?;

        let change =
            Change::Scale { resource: resource.into(), namespace: namespace.clone(), name: name.clone(), from, to };
        let cluster = self.cluster.clone();
        let scaling = async move {
            let attempt = || workloads::rescale(&cluster, (resource, &namespace, &name), from, to);
            match retry(SHORT_RETRY, attempt).await {
                Ok(None) => Attempt::Made,
                Ok(Some(other)) => Attempt::Refused(format!("something else has just scaled it to {other}")),
                Err(error) => Attempt::Doubtful(error.to_string()),
            }
        };
        self.ledger.make(change, scaling).await?;
        self.recorder.record(Record::FaultApplied);
        Ok(())
    }

    pub(super) async fn exec(&self, action: &Action) -> Result<(), Setback> {
        self.begin_fault(nodeless(StepKind::Exec, text::shell(&action.command))).await?;
        self.announce_wait("the command", action.timeout);
        let (words, limit, halt, recorder) =
            (action.command.clone(), action.timeout, self.halt.clone(), self.recorder.clone());
        let running = async move { attempt(command::run(&words, limit, halt.halted()).await, &recorder) };
        match action.undo.clone() {
            Some(undo) => self.ledger.make(Change::Exec { undo, timeout: limit }, running).await?,
            None => match self.see_through(running).await {
                Attempt::Made => {}
                Attempt::Refused(why) | Attempt::Doubtful(why) => {
                    self.halt.check()?;
                    return Err(Setback::Failed(why));
                }
            },
        }
        self.recorder.record(Record::FaultApplied);
        Ok(())
    }
}

/// Records a command. One that failed may still have done some of its work.
pub(super) fn attempt(run: CommandRun, recorder: &Recorder) -> Attempt {
    let attempt = if run.ok { Attempt::Made } else { Attempt::Doubtful(command::complaint(&run)) };
    recorder.record(Record::Command(run));
    attempt
}

fn nodeless(kind: StepKind, options: String) -> FaultStart {
    let (nodes, spared, wanted, predictions) = Default::default();
    FaultStart {
        parameters: Default::default(),
        manner: None,
        victims: Vec::new(),
        step: 0,
        kind,
        nodes,
        options,
        displaced: 0,
        spared,
        wanted,
        predictions,
    }
}

/// For each target that the workload is behind: its other ready endpoints, and the new replicas.
fn wanted_after(workload: &Workload, to: u32, snapshot: &Snapshot, plan: &Plan) -> Vec<(usize, u32)> {
    let behind = plan::watched(&plan.aims).filter(|(_, aim)| aim.service.selects(&template_pod(workload)));
    let wanted = behind.map(|(target, aim)| {
        let others =
            snapshot.pods.iter().filter(|pod| aim.service.selects(pod) && pod.is_healthy() && !workload.selects(pod));
        (target, to.saturating_add(others.count() as u32))
    });
    wanted.collect()
}
