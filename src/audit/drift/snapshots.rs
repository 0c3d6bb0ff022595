//! Drift in an audit, which has one or two looks at the cluster where a run has one a second.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::compare::{Mismatch, MismatchKind, mismatches};
use super::describe::{describe, ready_counts};
use super::{ServiceView, by_rule};
use crate::audit::rules::endpoints::POD_NOT_READY;
use crate::k8s::objects::{Endpoints, Resource, Service, Snapshot, Timestamp};
use crate::k8s::sim::index::Index;
use crate::model::{Finding, Severity};
use crate::text::seconds;

/// The Services that disagree with their pods, and so call for a second look.
pub fn suspects(snapshot: &Snapshot) -> Vec<&Service> {
    let mut keys = HashSet::new();
    if [Resource::Pods, Resource::Slices].iter().all(|resource| snapshot.has(*resource)) {
        for_each_view(&Index::new(snapshot), |service, view| {
            if mismatches(view).iter().any(|mismatch| mismatch.kind != MismatchKind::Unready) {
                keys.insert(service.metadata.key());
            }
        });
    }
    snapshot.services.iter().filter(|service| keys.contains(&service.metadata.key())).collect()
}

/// The drift that one or two snapshots show.
#[derive(Default)]
pub struct SnapshotDrift<'a> {
    pub findings: Vec<(&'a Service, Finding)>,
    /// The id of a rule, and why one look could not decide it for some Service.
    pub undecided: Vec<(&'static str, String)>,
}

/// What a second look found still amiss.
struct SecondLook {
    /// How long after the first it was taken.
    after: Duration,
    /// Each mismatch, by its Service's key, its kind and its id.
    mismatches: HashSet<(String, MismatchKind, String)>,
}

impl<'a> SnapshotDrift<'a> {
    /// Finds the drift of the wanted Services. `again` holds the suspects as they stood a while later; without it,
    /// the objects' own timestamps must do.
    pub fn find(index: &Index<'a>, again: Option<&Snapshot>, is_wanted: impl Fn(&Service) -> bool) -> Self {
        let taken_at = index.snapshot.taken_at;
        let second = again.and_then(|again| SecondLook::of(again, taken_at));
        let mut drift = Self::default();
        for_each_view(index, |service, view| {
            if is_wanted(service) {
                drift.add(service, view, taken_at, second.as_ref());
            }
        });
        drift
    }

    fn add(&mut self, service: &'a Service, view: &ServiceView<'_>, taken_at: Timestamp, second: Option<&SecondLook>) {
        let key = service.metadata.key();
        let age = |it: &Mismatch<'_>| it.changed_at.and_then(|at| (taken_at - at).to_std().ok()).unwrap_or_default();
        let mut lasting = Vec::new();
        let mut undecided = Vec::new();
        for mismatch in mismatches(view) {
            let kind = mismatch.kind;
            let is_old = mismatch.changed_at.is_none() || age(&mismatch) >= kind.patience();
            if !is_old && matches!(kind, MismatchKind::Unready | MismatchKind::ConditionStuck) {
                continue;
            }
            if kind == MismatchKind::Unready {
                lasting.push((mismatch, age(&mismatch)));
            } else if let Some(second) = second {
                if second.mismatches.contains(&(key.clone(), kind, mismatch.id.to_owned())) {
                    lasting.push((mismatch, second.after));
                }
            } else if is_old {
                lasting.push((mismatch, Duration::ZERO));
            } else {
                undecided.push((mismatch, Duration::ZERO));
            }
        }
        for (rule, group) in by_rule(lasting) {
            let mut finding = describe(view, &group);
            if rule != POD_NOT_READY.id {
                if let Some(oldest) = group.iter().map(|(it, _)| age(it)).max().filter(|age| !age.is_zero()) {
                    let ago = seconds(oldest.as_secs_f64());
                    finding.message += &format!(" The oldest change of readiness among them was {ago} ago.");
                }
                if second.is_none() {
                    finding.message += " This is from one look; a live audit looks twice.";
                    finding.severity = finding.severity.min(Severity::Medium);
                }
            }
            self.findings.push((service, finding));
        }
        for rule in by_rule(undecided).into_keys() {
            let counts = ready_counts(view);
            let reason = format!("one look at Service {key} ({counts}) cannot tell drift from a change under way");
            self.undecided.push((rule, reason));
        }
    }
}

impl SecondLook {
    /// `None` if the clock says that it came before the first.
    fn of(again: &Snapshot, first_at: Timestamp) -> Option<Self> {
        let after = (again.taken_at - first_at).to_std().ok()?;
        let mut found = HashSet::new();
        for_each_view(&Index::new(again), |service, view| {
            let key = service.metadata.key();
            found.extend(mismatches(view).iter().map(|it| (key.clone(), it.kind, it.id.to_owned())));
        });
        Some(Self { after, mismatches: found })
    }
}

/// Visits each Service of a snapshot, with what should agree with it.
fn for_each_view<'a>(index: &Index<'a>, mut visit: impl FnMut(&'a Service, &ServiceView<'_>)) {
    let snapshot = index.snapshot;
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (node.name(), node)).collect();
    let legacy: HashMap<_, &Endpoints> =
        snapshot.endpoints.iter().map(|it| ((&*it.metadata.namespace, &*it.metadata.name), it)).collect();
    let mut slices = HashMap::<_, Vec<_>>::new();
    for slice in &snapshot.slices {
        slices.entry((&*slice.metadata.namespace, slice.service().unwrap_or_default())).or_default().push(slice);
    }
    let mut events = HashMap::<_, Vec<_>>::new();
    for event in &snapshot.events {
        events.entry(&event.involved_object.uid).or_default().push(event);
    }
    for service in &snapshot.services {
        let key = (&*service.metadata.namespace, &*service.metadata.name);
        let pods: Vec<_> = index.behind(service).into_iter().map(|pod| index.pod(pod)).collect();
        visit(
            service,
            &ServiceView {
                service,
                slices: slices.remove(&key).unwrap_or_default(),
                endpoints: legacy.get(&key).copied(),
                nodes: snapshot.has(Resource::Nodes).then_some(&nodes),
                events: pods.iter().filter_map(|pod| events.get(&pod.metadata.uid)).flatten().copied().collect(),
                pods,
            },
        );
    }
}
