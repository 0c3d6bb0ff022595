//! The ways in which a slot can end.

use serde::{Deserialize, Serialize};

/// How a slot ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Failed(Class),
    /// Neither up nor down.
    Unmeasured(Blindness),
}

/// How a request failed. The order is that of the names, in which results list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Body,
    Dns,
    Refused,
    Reset,
    Status,
    Timeout,
    Tls,
    Unreachable,
    /// In a later version's `result.json`.
    #[serde(other)]
    Unknown,
}

/// Why a slot says nothing about the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blindness {
    Late,
    Ports,
    Descriptors,
    Relay,
    Control,
    Unfinished,
    /// Of a target that is timed by its endpoints.
    WatchLost,
    ProbeSilent,
    /// The probe's node was down, so there was nothing to measure.
    ProbeDown,
}

const LETTERS: [(char, Outcome); 18] = [
    ('o', Outcome::Ok),
    ('r', Outcome::Failed(Class::Refused)),
    ('x', Outcome::Failed(Class::Reset)),
    ('t', Outcome::Failed(Class::Timeout)),
    ('u', Outcome::Failed(Class::Unreachable)),
    ('d', Outcome::Failed(Class::Dns)),
    ('c', Outcome::Failed(Class::Tls)),
    ('s', Outcome::Failed(Class::Status)),
    ('b', Outcome::Failed(Class::Body)),
    ('L', Outcome::Unmeasured(Blindness::Late)),
    ('P', Outcome::Unmeasured(Blindness::Ports)),
    ('D', Outcome::Unmeasured(Blindness::Descriptors)),
    ('R', Outcome::Unmeasured(Blindness::Relay)),
    ('C', Outcome::Unmeasured(Blindness::Control)),
    ('U', Outcome::Unmeasured(Blindness::Unfinished)),
    ('W', Outcome::Unmeasured(Blindness::WatchLost)),
    ('S', Outcome::Unmeasured(Blindness::ProbeSilent)),
    ('N', Outcome::Unmeasured(Blindness::ProbeDown)),
];

impl Outcome {
    /// Whether the other end was heard from, which a broken network on this side cannot explain.
    pub fn is_an_answer(self) -> bool {
        matches!(self, Self::Ok | Self::Failed(Class::Refused | Class::Tls | Class::Status | Class::Body))
    }

    pub(super) fn letter(self) -> char {
        LETTERS.iter().find(|(_, outcome)| *outcome == self).map_or('_', |(letter, _)| *letter)
    }

    pub(super) fn from_letter(letter: char) -> Option<Self> {
        LETTERS.iter().find(|(known, _)| *known == letter).map(|(_, outcome)| *outcome)
    }
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Reset => "reset",
            Self::Timeout => "timeout",
            Self::Unreachable => "unreachable",
            Self::Dns => "dns",
            Self::Tls => "tls",
            Self::Status => "status",
            Self::Body => "body",
            Self::Unknown => "unknown",
        }
    }
}
