//! `wait`: lets time pass, or waits until the targets have recovered.

use tokio::time::sleep;

use super::{Fault, Injection, PlannedStep, Planning, Stage};
use crate::k8s::permissions::Needs;
use crate::model::{Manner, StepKind};
use crate::playbook::{Playbook, Wait};
use crate::text::seconds;

impl Fault for Wait {
    fn kind(&self) -> StepKind {
        StepKind::Wait
    }

    fn manner(&self) -> Option<Manner> {
        None
    }

    fn add_needs(&self, _: &mut Needs, _: &Playbook, _: &str) {}

    fn plan(&self, _: &mut Planning<'_>) -> PlannedStep {
        let subject = match self {
            Self::For(time) => seconds(time.as_secs_f64()),
            Self::UntilRecovered { timeout } => format!("until recovered, at most {}", seconds(timeout.as_secs_f64())),
        };
        PlannedStep::new(self.kind(), subject)
    }

    fn inject<'a>(&'a self, _: &'a [String], stage: &'a Stage<'a>) -> Injection<'a> {
        match *self {
            Self::For(time) => Box::pin(async move {
                stage.recorder.announce_wait(&seconds(time.as_secs_f64()), time);
                Ok(stage.switch.unless(sleep(time)).await?)
            }),
            Self::UntilRecovered { timeout } => stage.supervision.await_recovery(timeout),
        }
    }
}
