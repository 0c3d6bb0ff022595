//! What is wrong with a playbook, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::text::clipped;

/// A fault in a playbook, shown as `file:line:column: key.path: message`. It quotes a value only where that value
/// cannot be a secret.
#[derive(Debug, Clone, thiserror::Error)]
pub struct PlaybookError {
    message: String,
    /// From the document's root to the fault.
    path: Vec<Segment>,
    position: Option<Position>,
    file: Option<PathBuf>,
}

/// A place in the file, counted from 1.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl From<serde_saphyr::Location> for Position {
    fn from(location: serde_saphyr::Location) -> Self {
        Self { line: location.line(), column: location.column() }
    }
}

/// One step of a key path such as `targets[0].rate`.
#[derive(Debug, Clone)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl Segment {
    /// The same step, if serde knows what it is.
    pub fn of(segment: &serde_path_to_error::Segment) -> Option<Self> {
        use serde_path_to_error::Segment::{Enum, Map, Seq, Unknown};
        match segment {
            Map { key } | Enum { variant: key } => Some(Self::Key(key.clone())),
            Seq { index } => Some(Self::Index(*index)),
            Unknown => None,
        }
    }
}

impl From<&str> for Segment {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Segment {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl PlaybookError {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), path: Vec::new(), position: None, file: None }
    }

    pub(super) fn at(position: impl Into<Position>, message: impl fmt::Display) -> Self {
        Self { position: Some(position.into()), ..Self::new(message) }
    }

    /// Puts `segment` at the start of its path, as the error leaves a nested check.
    pub(super) fn under(self, segment: impl Into<Segment>) -> Self {
        self.under_path([segment.into()])
    }

    pub(super) fn under_path(mut self, outer: impl IntoIterator<Item = Segment>) -> Self {
        self.path.splice(..0, outer);
        self
    }

    /// Takes the position that `find` gives for its path.
    pub(super) fn located(self, find: impl FnOnce(&[Segment]) -> Position) -> Self {
        Self { position: Some(find(&self.path)), ..self }
    }

    pub(super) fn in_file(self, file: &Path) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }
}

impl fmt::Display for PlaybookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            let position = self.position.map(|at| format!(":{}:{}", at.line, at.column)).unwrap_or_default();
            write!(f, "{}{position}: ", file.display())?;
        }
        for (depth, segment) in self.path.iter().enumerate() {
            match segment {
                Segment::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, shown_key(key))?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if self.path.is_empty() { "" } else { ": " }, self.message)
    }
}

/// As much of a key as is safe to show: `Authorization:Bearer abc`, with no space after the colon, is all key.
pub fn shown_key(key: &str) -> String {
    clipped(key.split([':', '=']).next().unwrap_or(key), 60)
}

/// Adds where a nested check was looking.
pub trait Under {
    fn under(self, segment: impl Into<Segment>) -> Self;
}

impl<T> Under for Result<T, PlaybookError> {
    fn under(self, segment: impl Into<Segment>) -> Self {
        self.map_err(|error| error.under(segment))
    }
}

/// Fails at `key` if `wrong`.
pub fn forbid(wrong: bool, key: &str, message: impl fmt::Display) -> Result<(), PlaybookError> {
    if wrong { Err(PlaybookError::new(message).under(key)) } else { Ok(()) }
}

/// The known word that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clipped(word, 60).to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    let scored = known.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// `did you mean ...?`, or else all the choices.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}
