//! Run folders: making one, filling it, and opening it again.

mod folder;
mod open;
mod write;

pub use folder::{check, create};
pub use open::{find, open, replay};
pub use write::{write_document, write_missing, write_reports};

/// Where runs go when no `--out` is given.
pub const FOLDER: &str = "reports";
pub const JOURNAL: &str = "journal.jsonl";
pub const PLAYBOOK: &str = "playbook.yaml";
pub const REPORT: &str = "report.md";
pub const RESULT: &str = "result.json";
pub const JUNIT: &str = "junit.xml";

/// Why a path that the user gave cannot be used for runs. The message names it, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PathError(String);
