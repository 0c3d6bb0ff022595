//! Label selectors.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::Labels;

/// Requirements that must all hold, so the empty selector matches everything.
/// Reads a `LabelSelector`; parses and displays kubectl's syntax, which is also the query parameter's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct Selector(pub Vec<Requirement>);

/// One condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, deserialize_with = "super::null_as_default")]
    pub values: Vec<String>,
}

/// How a [`Requirement`] compares a label with its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Requirement>>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|wanted| wanted.accepts(labels.get(&wanted.key).map(String::as_str)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), operator: Operator::In, values: vec![value.to_owned()] }
    }

    /// The one value that it allows, if it is a plain `key=value`.
    pub fn only_value(&self) -> Option<&str> {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => Some(value),
            _ => None,
        }
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }
}

impl From<LabelSelector> for Selector {
    fn from(written: LabelSelector) -> Self {
        let mut selector = Self::from(&written.match_labels.unwrap_or_default());
        selector.0.extend(written.match_expressions.unwrap_or_default());
        selector
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_brackets = false;
        let parts = text.split(|c| {
            in_brackets = (in_brackets || c == '(') && c != ')';
            c == ',' && !in_brackets
        });
        parts.map(|part| requirement(part.trim())).collect::<Result<_, _>>().map(Self).map_err(|problem| {
            format!("{text:?} is not a label selector: {problem}; write `a=b`, `a!=b`, `a in (b,c)`, `a` or `!a`, joined by commas")
        })
    }
}

fn requirement(text: &str) -> Result<Requirement, String> {
    let (key, operator, values) = match text.strip_prefix('!') {
        Some(key) => (key.trim(), Operator::DoesNotExist, Vec::new()),
        None => {
            let (key, rest) = text.split_at(text.find([' ', '=', '!', '<', '>']).unwrap_or(text.len()));
            let (operator, values) = comparison(rest.trim()).ok_or_else(|| format!("cannot read {text:?}"))?;
            (key, operator, values)
        }
    };
    if !is_key(key) {
        return Err(format!("{key:?} is not a label key"));
    }
    if let Some(value) = values.iter().find(|value| !value.is_empty() && !is_name(value, 63)) {
        return Err(format!("{value:?} is not a label value"));
    }
    Ok(Requirement { key: key.to_owned(), operator, values: values.into_iter().map(str::to_owned).collect() })
}

fn comparison(text: &str) -> Option<(Operator, Vec<&str>)> {
    use Operator::{Exists, Gt, In, Lt, NotIn};
    if text.is_empty() {
        return Some((Exists, Vec::new()));
    }
    let signs = [("==", In), ("=", In), ("!=", NotIn), (">", Gt), ("<", Lt), ("in", In), ("notin", NotIn)];
    let (sign, operator) = signs.into_iter().find(|(sign, _)| text.starts_with(sign))?;
    let operand = text[sign.len()..].trim();
    match sign {
        "in" | "notin" => {
            Some((operator, operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(str::trim).collect()))
        }
        ">" | "<" => operand.parse::<i64>().ok().map(|_| (operator, vec![operand])),
        _ => Some((operator, vec![operand])),
    }
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_name(prefix, 253) && is_name(name, 63),
        None => is_name(key, 63),
    }
}

fn is_name(text: &str, longest: usize) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_syntax_matches_as_kubectl_does_and_survives_display() {
        let labels = Labels::from([("a.io/app".into(), "web".into()), ("n".into(), "5".into())]);
        let matching = ["", "a.io/app=web", "a.io/app == web, n", "x!=1", "n in (4, 5),!x", "x notin (1,2)", "n>4"];
        let others = ["a.io/app=", "n!=5", "x", "!n", "n notin (5,6)", "n<5", "x>1", "n=5,x=1"];
        for text in matching.iter().chain(&others) {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), matching.contains(text), "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a=b,", "=b", "a b", "a in b", "a in (b", "a=b c", "a>b", "!a=b", "é=1", "a: b", "a/b/c", ","] {
            assert!(text.parse::<Selector>().unwrap_err().contains("is not a label selector"), "{text}");
        }
    }

    #[test]
    fn labels_and_expressions_combine() {
        let written = "{matchLabels: {a: b}, matchExpressions: [{key: c, operator: DoesNotExist}]}";
        assert_eq!(serde_yaml::from_str::<Selector>(written).unwrap().to_string(), "a=b,!c");
    }
}
