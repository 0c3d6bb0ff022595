//! What `rehearse` and `watch` share: finding the Services, and saying how each is measured.

use super::say;
use crate::discovery::DiscoveryError;
use crate::discovery::survey::{self, Scope, Survey, SurveyError};
use crate::k8s::client::Cluster;
use crate::playbook::Purpose;
use crate::playbook::surveyed::{self, Approach, SurveyedTarget};
use crate::terminal::exit::Failure;
use crate::text::count;

const MOST_LISTED: usize = 30;

pub async fn find(cluster: &Cluster, scope: Scope<'_>, purpose: Purpose) -> Result<Survey, Failure> {
    let mut found = survey::survey(cluster, scope, purpose).await.map_err(|error| match error {
        SurveyError::Discovery(DiscoveryError::Api(error)) => Failure::from(error),
        error => Failure::refused(error),
    })?;
    surveyed::bound_rates(&mut found.targets);
    say(&listing(&found));
    Ok(found)
}

fn listing(found: &Survey) -> String {
    let how = |target: &SurveyedTarget| match &target.approach {
        Approach::Probed { way, .. } => (target.name.clone(), format!("by {way}")),
        Approach::Watched { why } => (target.name.clone(), format!("by its endpoints alone: {why}")),
    };
    let left_out = found.left_out.iter().map(|it| (it.service.clone(), format!("left out: {}", it.why.describe())));
    let all: Vec<_> = found.targets.iter().map(how).chain(left_out).collect();
    let shown = &all[..all.len().min(MOST_LISTED)];
    let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let probed = found.targets.iter().filter(|target| target.is_probed()).count();
    let mut lines =
        vec![format!("Found {}, of which {probed} can be sent requests from here:", count(all.len(), "Service"))];
    lines.extend(shown.iter().map(|(name, how)| format!("  {name:width$}  {how}")));
    lines.extend((all.len() > shown.len()).then(|| format!("  and {} more", all.len() - shown.len())));
    lines.join("\n") + "\n"
}
