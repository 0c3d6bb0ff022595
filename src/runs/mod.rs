//! Run folders: making one, filling it, and opening it again.

mod folder;
mod open;
mod write;

pub use folder::{check, create, create_for};
pub use open::{find, last_journal, open, replay};
pub use write::{write_document, write_missing, write_proof, write_reports};

/// Where runs go when no `--out` is given.
pub const FOLDER: &str = "reports";
pub const JOURNAL: &str = "journal.jsonl";
pub const PLAYBOOK: &str = "playbook.yaml";
pub const REPORT: &str = "report.md";
pub const RESULT: &str = "result.json";
pub const JUNIT: &str = "junit.xml";
pub const COMPARISON_PAGE: &str = "comparison.md";

/// The parts of a proof's folder. The first drill is in `first` only if it was repeated.
pub const FIRST: &str = "first";
pub const BEFORE: &str = "before";
pub const FIX_JOURNAL: &str = "fix.jsonl";
pub const AFTER: &str = "after";
pub const COMPARISON: &str = "comparison";

/// Why a path that the user gave cannot be used for runs. The message names it, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PathError(String);
