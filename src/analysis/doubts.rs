//! Every reason why a measurement cannot support a pass.

use super::log::outside::OutsideChange;
use super::log::{FaultId, TargetId};
use crate::journal::requests::Blindness;
use crate::model::{Confinement, DoubtId, Manner, Uncovered};

/// One reason why a run cannot pass.
#[derive(Debug, Clone, PartialEq)]
pub struct Doubt {
    pub about: DoubtSubject,
    pub kind: DoubtKind,
    /// The playbook waives it.
    pub accepted: bool,
}

/// The part of a run that is in doubt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DoubtSubject {
    Run,
    Round(u32),
    Fault(FaultId),
    Window { target: TargetId, fault: FaultId },
}

/// What is wrong with a measurement, in the order of the four conditions of a pass.
#[derive(Debug, Clone, PartialEq)]
pub enum DoubtKind {
    NoFault,
    /// The same in a watch.
    NothingHappened,
    /// Nothing shows that a fault of this manner did anything.
    NoEffect(Manner),
    /// Requests of this target succeeded that must have come to the pods of an isolated node.
    PodsStillAnswered {
        target: String,
    },
    /// Nothing shows that an isolated node's pods were cut off with it.
    SilenceUnseen,
    NoEndpointAffected,
    NoPodDisplaced,
    /// The recovery rests on these pods, which run on the fault's nodes. Their names are not always known.
    PodsCameBack {
        pods: Vec<String>,
    },
    /// Foreseen alone: pods of this Service tolerate the cordon.
    PodsMayReturn {
        service: String,
    },

    /// Requests succeeded for this long while nothing behind the Service could have served them.
    ServedByNothing {
        seconds: f64,
    },
    /// The URL is an address of this Service, which is neither the target's nor an ingress.
    OtherService {
        service: String,
    },
    Confined(Confinement),
    /// The answers name their pods, and before the fault none named a pod that it takes.
    PodsNeverAnswered,
    /// `needed` connections would touch the fault's pods. `None` if those are younger than the connections.
    PoolTooSmall {
        connections: usize,
        needed: Option<usize>,
    },
    /// Requests are `slot_s` apart, and the objectives need them `needed_s` apart. With probes, that is at each.
    SlotsTooFarApart {
        slot_s: f64,
        needed_s: f64,
        places: usize,
    },
    /// Pods could not serve for `seconds`, which would miss an objective, and too few requests came to them to tell.
    HarmUnsampled {
        seconds: f64,
    },
    /// Each kept connection is used once in `turn_s`, so the failures of one that is pinned do not make one gap.
    TurnsTooFarApart {
        turn_s: f64,
    },
    /// A success is only a connect, and something else than the pods may have taken it.
    OnlyConnects,
    /// The target sends nothing, and its endpoints list a dead node's pods as serving.
    DeathUnseen,
    /// The same, and for this long all that they listed were stopping pods, which may have exited.
    OnlyStoppingPods {
        seconds: f64,
    },
    /// The same, and a new pod with no readiness probe was listed whether or not it could serve.
    NoReadinessProbe {
        object: String,
    },
    /// Its only failures were a stopping pod's answers on its readiness path.
    SaidUnready,
    /// A drain was given up on, and the run went on.
    DrainBlocked {
        nodes: Vec<String>,
    },
    /// A rehearsal could not drain the node with most of this target's pods.
    NotAtItsWorst {
        target: String,
        why: Uncovered,
    },
    /// Its clients were still pinned to a dead node when that was brought back.
    StillPinned,
    /// Its requests were still failing when a partition healed.
    HoldEndedGap,
    /// A partition was too brief for any request to time out.
    HoldWithinTimeout,
    /// `max_convergence` was not judged, since a partition healed before any replacement was due.
    HoldEndedRecovery,
    /// No miss was seen, but the requests bypassed kube-proxy.
    ViaApiProxy,

    /// Someone else's change may have decided the outcome.
    Interference(Box<OutsideChange>),
    /// The recovery was completed by a fall in the replicas. The change is `None` if it was not seen.
    ScaledIn {
        change: Option<Box<OutsideChange>>,
        replaced: bool,
    },

    NothingMeasured,
    /// `share` of the window went unmeasured; `cause` is that of the longest stretch.
    MuchUnmeasured {
        share: f64,
        cause: Blindness,
    },
    /// An objective would be missed had the unmeasured requests failed. This is the longest stretch of them.
    CouldHideMiss {
        seconds: f64,
        cause: Blindness,
    },
    /// Either of those at one probe, whose node was up.
    ProbeBlind {
        node: String,
        seconds: f64,
        cause: Blindness,
    },
    /// Latency is an objective, and the control URL was down for `share` of the window.
    LatencyUnmeasured {
        share: f64,
    },
    GapStillOpen,
    RecordEndedBeforeRecovery,
    WatchLost,
    /// The same at any time, of a target that is timed by its endpoints.
    EndpointsUnseen,
    NotSettled,
    /// A bystander was within its objective when the run ended, or when an uncordon gave its pod a node.
    BystanderNotBack {
        object: String,
    },
    /// The fault hurt the target through this hop, which was not seen to recover without the fault's nodes.
    HopNotBack {
        object: String,
    },
    BystandersUnseen,
    /// Each of these keeps `max_time_to_alert` from being judged.
    AlertsUnseen,
    EndedBeforeAlert,
    AlertAlreadyFiring,
    AlertFiredBeforeToo,
    DamagedJournal(Damage),
}

/// What is wrong with a journal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Damage {
    Unreadable {
        lines: usize,
    },
    Missing {
        lines: u64,
    },
    /// It ran to its end, yet the outcomes of some requests are not in it.
    MissingRequests,
}

impl DoubtKind {
    pub fn id(&self) -> DoubtId {
        match self {
            Self::NoFault | Self::NothingHappened => DoubtId::NoFault,
            Self::NoEffect(_) | Self::PodsStillAnswered { .. } | Self::SilenceUnseen => DoubtId::NoEffect,
            Self::NoEndpointAffected | Self::NoPodDisplaced | Self::NotAtItsWorst { .. } => DoubtId::NotTouched,
            Self::PodsCameBack { .. } | Self::PodsMayReturn { .. } => DoubtId::PodsCameBack,
            Self::ServedByNothing { .. } | Self::OtherService { .. } | Self::OnlyConnects => DoubtId::NotThroughService,
            Self::Confined(_) | Self::PodsNeverAnswered => DoubtId::ConfinedRouting,
            Self::PoolTooSmall { .. } => DoubtId::PoolTooSmall,
            Self::SlotsTooFarApart { .. } | Self::HarmUnsampled { .. } | Self::TurnsTooFarApart { .. } => {
                DoubtId::RateTooLow
            }
            Self::ViaApiProxy => DoubtId::ViaApiProxy,
            Self::Interference(_) | Self::ScaledIn { .. } => DoubtId::Interference,
            Self::NothingMeasured => DoubtId::NothingMeasured,
            Self::MuchUnmeasured { .. }
            | Self::ProbeBlind { .. }
            | Self::CouldHideMiss { .. }
            | Self::LatencyUnmeasured { .. } => DoubtId::Unmeasured,
            Self::SaidUnready => DoubtId::ReadinessPath,
            Self::DrainBlocked { .. } => DoubtId::DrainBlocked,
            Self::DeathUnseen | Self::OnlyStoppingPods { .. } | Self::NoReadinessProbe { .. } => DoubtId::EndpointsOnly,
            Self::StillPinned
            | Self::HoldEndedGap
            | Self::HoldWithinTimeout
            | Self::HoldEndedRecovery
            | Self::GapStillOpen
            | Self::NotSettled
            | Self::BystanderNotBack { .. }
            | Self::HopNotBack { .. } => DoubtId::NotSettled,
            Self::RecordEndedBeforeRecovery | Self::WatchLost | Self::EndpointsUnseen | Self::BystandersUnseen => {
                DoubtId::WatchLost
            }
            Self::AlertsUnseen | Self::EndedBeforeAlert | Self::AlertAlreadyFiring | Self::AlertFiredBeforeToo => {
                DoubtId::AlertsUnseen
            }
            Self::DamagedJournal(_) => DoubtId::DamagedJournal,
        }
    }
}
