//! What `rehearse` and `watch` share: finding the Services, and saying how each is measured.

use std::path::Path;

use super::say;
use crate::discovery::DiscoveryError;
use crate::discovery::survey::{self, Scope, Survey, SurveyError};
use crate::drill::{Options, Prepared, UnreachedTarget};
use crate::k8s::client::Cluster;
use crate::local::{self, Ready};
use crate::plan::places;
use crate::playbook::surveyed::{self, Approach, SurveyedTarget};
use crate::playbook::{self, Probes, Purpose};
use crate::terminal::exit::Failure;
use crate::text::{count, some_of};

const MOST_LISTED: usize = 30;

pub async fn find(cluster: &Cluster, scope: Scope<'_>, purpose: Purpose, for_probes: bool) -> Result<Survey, Failure> {
    let mut found = survey::survey(cluster, scope, purpose, for_probes).await.map_err(|error| match error {
        SurveyError::Discovery(DiscoveryError::Api(error)) => Failure::from(error),
        error => Failure::refused(error),
    })?;
    surveyed::bound_rates(&mut found.targets);
    say(&listing(&found, if for_probes { "can be tried by the probes" } else { "can be sent requests from here" }));
    Ok(found)
}

/// How many nodes could have a probe.
pub fn nodes_for_probes(found: &Survey) -> usize {
    places::choose(&Probes::default(), &found.snapshot, &[], "").eligible
}

/// Starts any probes. A Service that none can reach is only watched, in a playbook that `write` makes afresh.
pub async fn start_probes(
    prepared: Prepared,
    mut targets: Vec<SurveyedTarget>,
    purpose: Purpose,
    write: impl Fn(&[SurveyedTarget]) -> String,
) -> Result<Ready, Failure> {
    let revise = async |prepared: Prepared, unreached: Vec<UnreachedTarget>| {
        for UnreachedTarget { index, nodes, cause, .. } in unreached {
            let target = &mut targets[index];
            let Approach::Probed { way, .. } = &target.approach else { continue };
            let why = format!("{way} fails from {}: {cause}", some_of(nodes, 3));
            say(&format!("  {} is measured by its endpoints alone: {why}", target.name));
            target.approach = Approach::Watched { why };
        }
        let playbook = playbook::parse_for(purpose, &write(&targets), Path::new("the revised playbook"))?;
        let options = Options { places: prepared.plan.probes.map(|probes| probes.places), ..prepared.options };
        local::prepare(playbook, prepared.cluster, options).await
    };
    local::start_probes_or(prepared, revise).await
}

fn listing(found: &Survey, reach: &str) -> String {
    let how = |target: &SurveyedTarget| match &target.approach {
        Approach::Probed { way, .. } => (target.name.clone(), format!("by {way}")),
        Approach::Watched { why } => (target.name.clone(), format!("by its endpoints alone: {why}")),
    };
    let left_out = found.left_out.iter().map(|it| (it.service.clone(), format!("left out: {}", it.why.describe())));
    let all: Vec<_> = found.targets.iter().map(how).chain(left_out).collect();
    let shown = &all[..all.len().min(MOST_LISTED)];
    let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let probed = found.targets.iter().filter(|target| target.is_probed()).count();
    let mut lines = vec![format!("Found {}, of which {probed} {reach}:", count(all.len(), "Service"))];
    lines.extend(shown.iter().map(|(name, how)| format!("  {name:width$}  {how}")));
    lines.extend((all.len() > shown.len()).then(|| format!("  and {} more", all.len() - shown.len())));
    lines.join("\n") + "\n"
}
