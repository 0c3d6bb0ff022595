//! Playbooks: read once from YAML into checked types.
//!
//! ```text
//! text -(syntax, document)-> plain values -(decode)-> written -(check, target, steps)-> checked
//! ```

mod check;
mod checked;
mod decode;
mod document;
mod error;
mod forms;
mod pods;
mod protocol_types;
mod protocols;
mod redact;
pub mod scalars;
mod secrets;
pub mod starter;
mod step_types;
mod steps;
pub mod surveyed;
mod syntax;
pub mod target;
#[cfg(test)]
mod tests;
mod values;
mod window;
pub mod written;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use check::{MAX_TARGETS, Purpose};
pub use checked::*;
use document::YamlDocument;
pub use error::PlaybookError;
use error::Position;
pub use forms::{Either, OneOrMore};
pub use pods::{PodSettings, Probes, Spread};
pub use protocol_types::*;
pub use protocols::dns_name;
pub use scalars::{is_object_name, positive_span, rate, time_zone};
pub use secrets::redact_url;
pub use step_types::*;
pub use steps::checked_hold;
pub use target::API_PROXY_RATE;
pub use values::{fits as url_fits, url_form};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads and checks a playbook file. It needs no cluster, and no environment variable to be set.
pub fn load(path: &Path) -> Result<Playbook, PlaybookError> {
    load_for(Purpose::Drill, path)
}

pub fn load_for(purpose: Purpose, path: &Path) -> Result<Playbook, PlaybookError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| PlaybookError::new(format!("cannot read the playbook {}: {error}", path.display())))?;
    let text = text_of(&bytes).map_err(|error| error.in_file(path))?;
    interpret(purpose, &text, path, &|file| File::open(file).map(drop))
}

/// Checks a playbook's text as if it were the file at `path`, without looking for the files that it names.
pub fn parse(text: &str, path: &Path) -> Result<Playbook, PlaybookError> {
    parse_for(Purpose::Drill, text, path)
}

pub fn parse_for(purpose: Purpose, text: &str, path: &Path) -> Result<Playbook, PlaybookError> {
    interpret(purpose, text, path, &|_| Ok(()))
}

/// A playbook of the same targets and nothing else, and so with none of the other keys' secrets.
pub fn targets_alone(playbook: &Playbook) -> anyhow::Result<Playbook> {
    let mut document: serde_yaml::Mapping = serde_yaml::from_str(&playbook.source.reveal()?)?;
    document.retain(|key, _| matches!(key.as_str(), Some("version" | "name" | "targets")));
    let alone = parse_for(Purpose::Watch, &serde_yaml::to_string(&document)?, Path::new("the probes' playbook"))?;
    Ok(Playbook { targets: playbook.targets.clone(), ..alone })
}

/// The JSON Schema of a playbook.
pub fn schema() -> schemars::Schema {
    // Draft 7 is the one that editors know best.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<written::Playbook>()
}

fn text_of(bytes: &[u8]) -> Result<String, PlaybookError> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(PlaybookError::new("is larger than 1 MiB, the limit for a playbook"));
    }
    rlsp_yaml_parser::encoding::decode(bytes).map_err(|_| {
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let line = valid.split('\n').count() as u64;
        let column = valid.rsplit('\n').next().map_or(0, str::len) as u64 + 1;
        PlaybookError::at(Position { line, column }, "is not UTF-8 or UTF-16; save the file as UTF-8")
    })
}

fn interpret(
    purpose: Purpose,
    text: &str,
    path: &Path,
    readable: check::Readable<'_>,
) -> Result<Playbook, PlaybookError> {
    // DOS tools end a file with Ctrl-Z, and joining an empty file to another leaves a byte order mark at the end.
    let text = text.trim_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n");
    let document = YamlDocument::parse(&text).map_err(|error| error.in_file(path))?;
    let place = |error: PlaybookError| error.located(|keys| document.position_of(keys)).in_file(path);
    let files = check::Files { folder: path.parent().unwrap_or(Path::new("")), readable };

    recognise(&document.value).map_err(place)?;
    let written = decode::playbook(&document.value).map_err(place)?;
    let mut playbook = check::playbook(written, &files, purpose).map_err(place)?;
    playbook.warnings = playbook.warnings.into_iter().map(place).collect();
    playbook.source = Secret::Literal(document::to_yaml(document.value.clone()).map_err(place)?);
    playbook.redacted = document::to_yaml(redact::redact(document.value.clone(), &playbook)).map_err(place)?;
    if purpose == Purpose::Watch {
        // Only now, since the redaction looks for their secrets.
        (playbook.steps, playbook.abort) = (Vec::new(), Abort::default());
    }
    Ok(playbook)
}

/// Refuses another kind of file, or another version, which would otherwise be reported as an unknown key.
fn recognise(document: &serde_yaml::Value) -> Result<(), PlaybookError> {
    if document.get("apiVersion").is_some() {
        return Err(PlaybookError::new(
            "this is a Kubernetes manifest, not a playbook; `gameday init` writes a playbook",
        ));
    }
    match document["version"].as_str() {
        Some(version) if version.trim().parse() != Ok(1.0) => {
            Err(PlaybookError::new("expected 1, the only version that this gameday reads").under("version"))
        }
        _ => Ok(()),
    }
}
