//! What is wrong with a playbook, and where.

use std::fmt;
use std::path::Path;

use serde::de::{Expected, Unexpected};

use super::document::{Node, Position};
use crate::terminal::exit::Failure;
use crate::text::clipped;

/// Quotes a value only where that value cannot be a secret.
#[derive(Debug)]
pub struct PlaybookError {
    message: String,
    /// From the mistake outwards, since it is built as the error unwinds.
    trail: Vec<Part>,
    position: Option<Position>,
}

#[derive(Debug)]
pub enum Part {
    Key(String),
    Index(usize),
}

impl From<&str> for Part {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Part {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl PlaybookError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), trail: Vec::new(), position: None }
    }

    pub fn at(position: Position, message: impl fmt::Display) -> Self {
        Self { position: Some(position), ..Self::new(message) }
    }

    pub fn under(mut self, part: impl Into<Part>) -> Self {
        self.trail.push(part.into());
        self
    }

    /// Takes the position of the deepest part of its trail that the file has.
    pub fn located_in(mut self, root: &Node) -> Self {
        let (mut node, mut position) = (root, root.position);
        for part in self.trail.iter().rev() {
            let found = match part {
                Part::Key(key) => node.entry(key).map(|entry| (&entry.value, entry.position)),
                Part::Index(index) => node.items().get(*index).map(|item| (item, item.position)),
            };
            if let Some(found) = found {
                (node, position) = found;
            }
        }
        self.position = Some(position);
        self
    }

    pub fn in_file(self, path: &Path) -> Failure {
        let position = self.position.map(|at| format!(":{}:{}", at.line, at.column)).unwrap_or_default();
        Failure::usage(format!("{}{position}: {self}", path.display()))
    }
}

impl fmt::Display for PlaybookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, part) in self.trail.iter().rev().enumerate() {
            match part {
                Part::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, shown_key(key))?,
                Part::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if self.trail.is_empty() { "" } else { ": " }, self.message)
    }
}

/// `Authorization:Bearer abc`, with no space after the colon, is all key.
pub fn shown_key(key: &str) -> String {
    clipped(key.split([':', '=']).next().unwrap_or(key), 60)
}

/// Adds where a nested check was looking.
pub trait Under {
    fn under(self, part: impl Into<Part>) -> Self;
}

impl<T> Under for Result<T, PlaybookError> {
    fn under(self, part: impl Into<Part>) -> Self {
        self.map_err(|mistake| mistake.under(part))
    }
}

/// Fails at `key` if `wrong`.
pub fn forbid(wrong: bool, key: &str, message: impl fmt::Display) -> Result<(), PlaybookError> {
    if wrong { Err(PlaybookError::new(message).under(key)) } else { Ok(()) }
}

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

impl std::error::Error for PlaybookError {}

impl serde::de::Error for PlaybookError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Seq => "a list",
            Unexpected::Map => "keys and values",
            Unexpected::Unit => "nothing",
            _ => "a single value",
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        if key.contains([':', '=']) {
            return Self::new("write `key: value`, with a colon and a space");
        }
        Self::new(format!("unknown key; {}", suggestion(key, known)))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("`{}` is not known; {}", shown_key(word), suggestion(word, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}
