//! What all objects have in common.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer};

use super::Shared;

pub type Labels = BTreeMap<String, String>;
pub type Timestamp = DateTime<Utc>;

mirror! {
    pub struct Meta {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub generation: i64,
        pub labels: Shared<Labels>,
        pub annotations: Shared<Annotations>,
        pub creation_timestamp: Option<Timestamp>,
        /// When the grace period ends, so it usually lies in the future.
        pub deletion_timestamp: Option<Timestamp>,
        pub deletion_grace_period_seconds: i64,
        pub owner_references: Shared<Vec<Owner>>,
        pub finalizers: Vec<String>,
    }

    pub struct Owner {
        pub api_version: String,
        pub kind: String,
        pub name: String,
        pub uid: String,
        pub controller: bool,
    }

    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
        pub last_heartbeat_time: Option<Timestamp>,
    }

    pub struct ObjectRef {
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub uid: String,
    }
}

impl Meta {
    /// `namespace/name`, or the name alone outside namespaces.
    pub fn key(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// An object that has metadata.
pub trait Metadata {
    fn meta(&self) -> &Meta;
}

macro_rules! has_metadata {
    ($($name:ident),*) => {$(
        impl Metadata for super::$name {
            fn meta(&self) -> &Meta {
                &self.metadata
            }
        }
    )*};
}

has_metadata!(Node, Pod, Service, EndpointSlice, Endpoints, Budget, Workload, Hpa, Event, ConfigMap, Claim, Volume);

/// An object's annotations, less kubectl's copy of the whole manifest, which is large and may hold secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Annotations(pub Labels);

impl Deref for Annotations {
    type Target = Labels;

    fn deref(&self) -> &Labels {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = Labels::deserialize(deserializer)?;
        all.remove("kubectl.kubernetes.io/last-applied-configuration");
        Ok(Self(all))
    }
}

/// A port's number or name, or a count or percentage.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged, expecting = "a number or a string")]
pub enum IntOrString {
    Int(i64),
    String(String),
}

impl IntOrString {
    /// As a number of pods out of `total`. Percentages round up, as budgets round them.
    pub fn of(&self, total: usize) -> Option<usize> {
        match self {
            Self::Int(number) => usize::try_from(*number).ok(),
            Self::String(text) => {
                Some(text.strip_suffix('%')?.parse::<usize>().ok()?.checked_mul(total)?.div_ceil(100))
            }
        }
    }
}

impl fmt::Display for IntOrString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
        }
    }
}
