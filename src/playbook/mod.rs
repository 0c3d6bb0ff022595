//! Playbooks: read once from YAML into checked types.

mod checked;

pub use checked::*;
