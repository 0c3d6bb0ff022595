//! Starts a run's probes, and removes them again if it cannot begin.

use std::sync::Arc;

use super::confirm::{refusal, refused};
use crate::drill::{Prepared, UnreachedTarget};
use crate::fleet::{Deployment, Fleet};
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;
use crate::terminal::signals::Signals;
use crate::text::count;

/// A run that can begin.
pub struct Ready {
    pub prepared: Prepared,
    pub fleet: Option<Fleet>,
}

/// Starts the probes, if the plan has any, and refuses a target that one of them cannot reach.
pub async fn start_probes(prepared: Prepared) -> Result<Ready, Failure> {
    let refuse =
        async |prepared: Prepared, unreached: Vec<UnreachedTarget>| Err(refused(prepared.explain(&unreached[0])));
    start_probes_or(prepared, refuse).await
}

/// The same, but with such targets it is `revise` that gives the run, unless they show broken routing.
pub async fn start_probes_or(
    prepared: Prepared,
    revise: impl AsyncFnOnce(Prepared, Vec<UnreachedTarget>) -> Result<Prepared, Failure>,
) -> Result<Ready, Failure> {
    refusal(&prepared)?;
    let (Some(planned), Some(image)) = (&prepared.plan.probes, &prepared.options.image) else {
        return Ok(Ready { prepared, fleet: None });
    };
    let deployment = Deployment::new(prepared.cluster.clone(), &prepared.playbook, &planned.places, image.clone());
    let mut fleet = Fleet::new(planned.places.clone(), Arc::new(deployment.map_err(Failure::usage)?));
    let mut signals = Signals::listen().map_err(Failure::refused)?;
    say(&format!("Starting {} in namespace {}.", count(planned.places.len(), "probe"), planned.namespace));
    let starting = async {
        let redactor = prepared.redactor.clone();
        let failed = |error: anyhow::Error| refused(redactor.scrub(&format!("{error:#}")));
        fleet.launch().await.map_err(failed)?;
        let unreached = prepared.reach_from(&mut fleet).await.map_err(failed)?;
        if let Some(misrouted) = unreached.iter().find(|target| prepared.is_misrouted(target)) {
            return Err(refused(prepared.explain(misrouted)));
        }
        let prepared = if unreached.is_empty() { prepared } else { revise(prepared, unreached).await? };
        refusal(&prepared).map(|()| prepared)
    };
    let started = tokio::select! {
        started = starting => started,
        name = signals.next() => Err(Failure::new(Exit::Aborted, format!("interrupted by {name} before the run began"))),
    };
    match started {
        Ok(prepared) => Ok(Ready { prepared, fleet: Some(fleet) }),
        Err(failure) => {
            fleet.remove().await.unwrap_or_else(|error| say(&format!("The probes were left to expire ({error:#}).")));
            Err(failure)
        }
    }
}
