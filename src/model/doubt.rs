//! The ids of doubts. Playbooks and results hold them, so one is never renamed.

use serde::{Deserialize, Serialize};

/// A kind of reason why a run cannot pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DoubtId {
    NoFault,
    NoEffect,
    NotTouched,
    PodsCameBack,
    NotThroughService,
    ConfinedRouting,
    PoolTooSmall,
    RateTooLow,
    ViaApiProxy,
    EndpointsOnly,
    ReadinessPath,
    DrainBlocked,
    Interference,
    NothingMeasured,
    Unmeasured,
    WatchLost,
    NotSettled,
    AlertsUnseen,
    DamagedJournal,
    /// Of a later version.
    #[serde(other)]
    Unknown,
}

impl DoubtId {
    /// Those that a target's `accept` can waive. With any of the others there is nothing to pass.
    pub const ACCEPTABLE: [Self; 14] = [
        Self::NoEffect,
        Self::NotTouched,
        Self::PodsCameBack,
        Self::NotThroughService,
        Self::ConfinedRouting,
        Self::PoolTooSmall,
        Self::RateTooLow,
        Self::ViaApiProxy,
        Self::EndpointsOnly,
        Self::ReadinessPath,
        Self::Interference,
        Self::Unmeasured,
        Self::WatchLost,
        Self::NotSettled,
    ];
    pub const UNACCEPTABLE: [Self; 5] =
        [Self::NoFault, Self::DrainBlocked, Self::NothingMeasured, Self::AlertsUnseen, Self::DamagedJournal];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoFault => "no-fault",
            Self::NoEffect => "no-effect",
            Self::NotTouched => "not-touched",
            Self::PodsCameBack => "pods-came-back",
            Self::NotThroughService => "not-through-service",
            Self::ConfinedRouting => "confined-routing",
            Self::PoolTooSmall => "pool-too-small",
            Self::RateTooLow => "rate-too-low",
            Self::ViaApiProxy => "via-api-proxy",
            Self::EndpointsOnly => "endpoints-only",
            Self::ReadinessPath => "readiness-path",
            Self::DrainBlocked => "drain-blocked",
            Self::Interference => "interference",
            Self::NothingMeasured => "nothing-measured",
            Self::Unmeasured => "unmeasured",
            Self::WatchLost => "watch-lost",
            Self::NotSettled => "not-settled",
            Self::AlertsUnseen => "alerts-unseen",
            Self::DamagedJournal => "damaged-journal",
            Self::Unknown => "unknown",
        }
    }

    /// Whether an `accept` list waives it.
    pub fn is_waived_by(self, accept: &[Self]) -> bool {
        Self::ACCEPTABLE.contains(&self) && accept.contains(&self)
    }
}
