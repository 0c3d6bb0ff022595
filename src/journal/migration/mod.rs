//! Recovers typed values from runs that were stored before the fields for them existed.
//!
//! Such runs hold a fault's options, a test of success and an objective's limit only as sentences. Their grammar is
//! frozen here, so that today's wording is free to change.

use std::time::Duration;

use super::{Expectation, ProbeSettings};
use crate::model::{Limit, Manner, Parameter, Parameters, StepKind};

/// A sentence listed this many statuses, and counted the rest.
const LISTED_STATUSES: usize = 10;
/// A sentence quoted this many characters of the expected body.
const QUOTED_CHARACTERS: usize = 80;

/// Every fault that was ever recorded without a manner. Later kinds record their own, so this list never grows.
const MANNERS: [(StepKind, Manner); 5] = [
    (StepKind::Drain, Manner::Graceful),
    (StepKind::Kill, Manner::Abrupt),
    (StepKind::DeleteNode, Manner::Collected),
    (StepKind::Scale, Manner::Scaled),
    (StepKind::Exec, Manner::Rolling),
];

/// The manner of a fault that has none on record. Rolling assumes least: it follows whichever endpoints move.
pub fn manner(kind: StepKind) -> Manner {
    MANNERS.iter().find(|(known, _)| *known == kind).map_or(Manner::Rolling, |(_, manner)| *manner)
}

/// A value from a stored run, with how well it is known.
#[derive(Debug, Clone, PartialEq)]
pub enum Stored<T> {
    Exact(T),
    /// Read from a sentence, which rounded it.
    Rounded(T),
    /// A sentence that no release wrote.
    Unreadable(String),
}

/// A value that lost detail when it was stored as a sentence.
pub trait Round {
    /// What would be read back from its sentence.
    fn rounded(&self) -> Self;
}

impl<T: Round + PartialEq> Stored<T> {
    /// Whether the two are the same, as far as the less exact one can tell.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exact(exact), Self::Rounded(rounded)) | (Self::Rounded(rounded), Self::Exact(exact)) => {
                exact.rounded() == *rounded
            }
            _ => self == other,
        }
    }

    fn read(sentence: &str, value: Option<T>) -> Self {
        value.map_or_else(|| Self::Unreadable(sentence.to_owned()), Self::Rounded)
    }
}

/// A fault's parameters: those on record, or else those of its `options` sentence.
pub fn parameters(kind: StepKind, recorded: &Parameters, options: &str) -> Stored<Parameters> {
    type Grammar = fn(&str) -> Option<Vec<(&'static str, Parameter)>>;
    const GRAMMARS: [(StepKind, Grammar); 4] =
        [(StepKind::Drain, drain), (StepKind::Kill, kill), (StepKind::Scale, scale), (StepKind::Exec, exec)];

    if !recorded.is_empty() || options.is_empty() {
        return Stored::Exact(recorded.clone());
    }
    let read = GRAMMARS.iter().find(|(known, _)| *known == kind).and_then(|(_, grammar)| grammar(options));
    Stored::read(options, read.map(|pairs| pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()))
}

/// `grace_period 5 min, pod_selector app=a`, or either half.
fn drain(mut options: &str) -> Option<Vec<(&'static str, Parameter)>> {
    let mut parameters = Vec::new();
    if let Some(rest) = options.strip_prefix("grace_period ") {
        let (grace, rest) = rest.split_once(", ").unwrap_or((rest, ""));
        parameters.push(("grace_period", Parameter::Duration(duration(grace)?)));
        options = rest;
    }
    if !options.is_empty() {
        parameters.push(("pod_selector", Parameter::Text(options.strip_prefix("pod_selector ")?.to_owned())));
    }
    Some(parameters)
}

/// `stop '{node}', held for 20 s`, or the command alone.
fn kill(options: &str) -> Option<Vec<(&'static str, Parameter)>> {
    let held = options.rsplit_once(", held for ").and_then(|(command, hold)| Some((command, duration(hold)?)));
    let Some((command, hold)) = held else { return exec(options) };
    let mut parameters = exec(command)?;
    parameters.push(("hold", Parameter::Duration(hold)));
    Some(parameters)
}

/// `Deployment shop/checkout from 3 to 5`.
fn scale(options: &str) -> Option<Vec<(&'static str, Parameter)>> {
    let (workload, counts) = options.rsplit_once(" from ")?;
    let (from, to) = counts.split_once(" to ")?;
    Some(vec![
        ("workload", Parameter::Text(workload.to_owned())),
        ("from", Parameter::Count(from.parse().ok()?)),
        ("to", Parameter::Count(to.parse().ok()?)),
    ])
}

/// A command, quoted as for a shell.
fn exec(options: &str) -> Option<Vec<(&'static str, Parameter)>> {
    Some(vec![("command", Parameter::Command(shlex::split(options)?))])
}

impl Round for Parameters {
    fn rounded(&self) -> Self {
        let mut rounded = self.clone();
        for parameter in rounded.values_mut() {
            if let Parameter::Duration(duration) = parameter {
                *duration = duration.rounded();
            }
        }
        rounded
    }
}

/// A target's test of success: the one on record, or else that of its `expect` sentence.
pub fn expectation(probe: &ProbeSettings) -> Stored<Expectation> {
    match &probe.expectation {
        Some(recorded) => Stored::Exact(recorded.clone()),
        None => Stored::read(&probe.expect, expect(&probe.expect)),
    }
}

/// `any 2xx status`, or `status 200, 302 and 3 more, with "ok" in the body`. Statuses that were only counted are 0.
fn expect(sentence: &str) -> Option<Expectation> {
    let (statuses, body_contains) = match sentence.split_once(", with \"") {
        Some((statuses, body)) => (statuses, Some(unescaped(body.strip_suffix("\" in the body")?)?)),
        None => (sentence, None),
    };
    if statuses == "any 2xx status" {
        return Some(Expectation { body_contains, ..Expectation::default() });
    }
    let statuses = statuses.strip_prefix("status ")?;
    let (listed, more) = statuses.split_once(" and ").unwrap_or((statuses, "0 more"));
    let more: u16 = more.strip_suffix(" more")?.parse().ok()?;
    let mut status: Vec<u16> = listed.split(", ").map(|status| status.parse().ok()).collect::<Option<_>>()?;
    status.resize(status.len() + usize::from(more), 0);
    Some(Expectation { status, body_contains, answers: Vec::new() })
}

/// The text that Rust's `{:?}` wrote between quotes.
fn unescaped(quoted: &str) -> Option<String> {
    let mut text = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        text.push(match characters.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '0' => '\0',
            'u' => {
                let hex: String = characters.by_ref().skip(1).take_while(|digit| *digit != '}').collect();
                char::from_u32(u32::from_str_radix(&hex, 16).ok()?)?
            }
            itself => itself,
        });
    }
    Some(text)
}

impl Round for Expectation {
    fn rounded(&self) -> Self {
        let mut rounded = self.clone();
        for status in rounded.status.iter_mut().skip(LISTED_STATUSES) {
            *status = 0;
        }
        if let Some(body) = &mut rounded.body_contains
            && let Some((end, _)) = body.char_indices().nth(QUOTED_CHARACTERS)
        {
            body.replace_range(end.., "…");
        }
        rounded
    }
}

/// The limit in `at most 1 s`, `at least 99.9%` or `3 ready again within 30 s`.
pub fn limit(sentence: &str) -> Stored<Limit> {
    let limit = if let Some(share) = sentence.strip_prefix("at least ") {
        let percent = share.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok());
        percent.map(|percent| Limit::Share(percent / 100.0).rounded())
    } else {
        let time = sentence.strip_prefix("at most ").or_else(|| Some(sentence.split_once(" within ")?.1));
        time.and_then(duration).map(Limit::Time)
    };
    Stored::read(sentence, limit)
}

impl Round for Limit {
    fn rounded(&self) -> Self {
        match self {
            Self::Fixed => Self::Fixed,
            Self::Time(time) => Self::Time(time.rounded()),
            Self::Share(share) => Self::Share((share * 1e5 + 1e-6).floor() / 1e5),
        }
    }
}

/// `20 ms`, `6.4 s`, `5 min` or `5 min 40 s`.
fn duration(words: &str) -> Option<Duration> {
    let number = |digits: &str| digits.parse::<f64>().ok();
    let millis = match words.split(' ').collect::<Vec<_>>()[..] {
        [millis, "ms"] => number(millis)?,
        [seconds, "s"] => number(seconds)? * 1e3,
        [minutes, "min"] => number(minutes)? * 60e3,
        [minutes, "min", seconds, "s"] => number(minutes)? * 60e3 + number(seconds)? * 1e3,
        _ => return None,
    };
    Some(Duration::from_millis(millis.round() as u64))
}

impl Round for Duration {
    /// To the millisecond below a second, to the tenth below two minutes, and to the second from there on.
    fn rounded(&self) -> Self {
        let seconds = self.as_secs_f64();
        // Formatting settles ties as the sentences did.
        let words = if seconds < 0.9995 {
            format!("{:.0} ms", seconds * 1e3)
        } else if seconds < 119.95 {
            format!("{seconds:.1} s")
        } else {
            format!("{} s", seconds.round())
        };
        duration(&words).unwrap_or(*self)
    }
}

#[cfg(test)]
mod tests;
