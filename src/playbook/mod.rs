//! Playbooks: read once from YAML into checked types.
//!
//! ```text
//! bytes -(encoding)-> text -(document)-> a tree with positions -(decode)-> written -(check)-> checked
//! ```

mod check;
mod checked;
mod decode;
mod document;
mod encoding;
mod error;
mod redact;
mod scalars;
mod secrets;
pub mod starter;
mod step_types;
mod steps;
#[cfg(test)]
mod tests;
mod window;
mod written;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use check::API_PROXY_RATE;
pub use checked::*;
use document::Node;
use error::PlaybookError;
pub use scalars::{is_object_name, method, positive_span, rate, time_zone};
pub use secrets::redact_url;
pub use step_types::*;

use crate::terminal::exit::Failure;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads and checks a playbook file. It needs no cluster, and reads no environment variable.
pub fn load(path: &Path) -> Result<Playbook, Failure> {
    interpret(&read(path)?, path, &|file| File::open(file).map(drop))
}

/// Checks a playbook's text as if it were the file at `path`, without looking for the files that it names.
pub fn parse(text: &str, path: &Path) -> Result<Playbook, Failure> {
    interpret(text, path, &|_| Ok(()))
}

pub fn schema() -> schemars::Schema {
    // Draft 7 is the one that editors know best.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<written::Playbook>()
}

fn read(path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::usage(format!("cannot read the playbook {}: {error}", path.display())))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(PlaybookError::new("is larger than 1 MiB, the limit for a playbook").in_file(path));
    }
    encoding::text_of(&bytes).map_err(|mistake| mistake.in_file(path))
}

fn interpret(text: &str, path: &Path, readable: check::Readable<'_>) -> Result<Playbook, Failure> {
    let root = document::parse(text).map_err(|mistake| mistake.in_file(path))?;
    let files = check::Files { folder: path.parent().unwrap_or(Path::new("")), readable };
    let mut playbook = recognise(&root)
        .and_then(|()| serde::Deserialize::deserialize(&root))
        .and_then(|written| check::playbook(written, &files))
        .map_err(|mistake| mistake.located_in(&root).in_file(path))?;
    playbook.source = Secret::Literal(root.to_yaml());
    playbook.redacted = redact::redact(root, &playbook).to_yaml();
    Ok(playbook)
}

/// Another kind of file, or another version, would otherwise be reported as an unknown key.
fn recognise(root: &Node) -> Result<(), PlaybookError> {
    if root.get("apiVersion").is_some() {
        return Err(PlaybookError::new(
            "this is a Kubernetes manifest, not a playbook; `gameday init` writes a playbook",
        ));
    }
    match root.get("version").and_then(Node::text) {
        Some(version) if version.trim().parse() != Ok(1.0) => {
            Err(PlaybookError::new("expected 1, the only version that this gameday reads").under("version"))
        }
        _ => Ok(()),
    }
}
