//! A playbook's YAML as plain values, with anchors and merges resolved, and where each key stands in the file.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Spanned, Tagged};
use serde_yaml::{Mapping, Value};

use super::error::{PlaybookError, Position, Segment, shown_key};
use super::syntax;

/// The one YAML document of a playbook's file.
pub struct YamlDocument<'a> {
    text: &'a str,
    root: YamlNode,
    /// Every scalar in it is null or the text as written, so `200` is `"200"`, and `1.10` keeps its zero.
    pub value: Value,
}

/// A value as the YAML library hands it over, with its place and its tag.
type YamlNode = Spanned<Tagged<Content>>;

/// What a node holds.
enum Content {
    Null,
    Text(String),
    /// A scalar that the library took for a number or a boolean. Only the file still has its spelling.
    Inferred,
    List(Vec<YamlNode>),
    Map(Vec<(YamlNode, YamlNode)>),
}

impl<'a> YamlDocument<'a> {
    /// Reads the document. Empty ones, as a trailing `---` makes, do not count.
    pub fn parse(text: &'a str) -> Result<Self, PlaybookError> {
        let root = syntax::only_document(text)?;
        Ok(Self { text, value: plain(&root, text)?, root })
    }

    /// Where the deepest part of `path` that the file has is written.
    pub fn position_of(&self, path: &[Segment]) -> Position {
        let mut node = &self.root;
        let mut location = node.defined;
        for segment in path {
            let child = match (segment, &node.value.0) {
                (Segment::Index(index), Content::List(items)) => items.get(*index).map(|item| (item, item.defined)),
                (Segment::Key(name), Content::Map(entries)) => entries
                    .iter()
                    .find(|(key, _)| plain(key, self.text).is_ok_and(|key| key == *name))
                    .map(|(key, value)| (value, key.defined)),
                _ => None,
            };
            // One item may stand for a list of one, and then has no index.
            if let Some(child) = child {
                (node, location) = child;
            }
        }
        location.into()
    }
}

fn plain(node: &YamlNode, text: &str) -> Result<Value, PlaybookError> {
    let Tagged(content, tag) = &node.value;
    if tag.as_ref().is_some_and(|tag| !tag.starts_with("tag:yaml.org,2002:")) {
        return Err(PlaybookError::at(node.defined, "YAML tags are not read; quote a value that starts with `!`"));
    }
    let span = node.defined.span();
    let range =
        span.byte_offset().zip(span.byte_len()).map(|(start, length)| start as usize..(start + length) as usize);
    let written = range.and_then(|range| text.get(range)).unwrap_or_default();
    match content {
        Content::Null => Ok(Value::Null),
        Content::Text(_)
            if tag.is_none() && written.starts_with(['“', '‘', '„']) && written.ends_with(['”', '’', '“']) =>
        {
            Err(PlaybookError::at(node.defined, "these are typographic quotes; retype them as \" or '"))
        }
        Content::Text(text) => Ok(text.as_str().into()),
        // Under a tag such as `!!int`, it may be quoted.
        Content::Inferred => Ok(written.trim_matches(['"', '\'']).into()),
        Content::List(items) => items.iter().map(|item| plain(item, text)).collect(),
        Content::Map(entries) => plain_map(entries, text).map(Value::Mapping),
    }
}

fn plain_map(entries: &[(YamlNode, YamlNode)], text: &str) -> Result<Mapping, PlaybookError> {
    let mut map = Mapping::new();
    let mut lines = HashMap::new();
    for (key, value) in entries {
        let Value::String(name) = plain(key, text)? else {
            return Err(PlaybookError::at(key.defined, "expected a key; quote a value that starts with `{`"));
        };
        if let Some(line) = lines.insert(name.clone(), key.defined.line()) {
            let message = format!("duplicate key `{}`; it is first set on line {line}", shown_key(&name));
            return Err(PlaybookError::at(key.defined, message));
        }
        map.insert(name.into(), plain(value, text)?);
    }
    Ok(map)
}

/// Calls `edit` on every value, outermost first, with the keys that lead to it. A list's items have the list's keys.
pub fn edit_each(value: &mut Value, keys: &[&str], edit: &impl Fn(&[&str], &mut Value)) {
    edit(keys, value);
    match value {
        Value::Sequence(items) => items.iter_mut().for_each(|item| edit_each(item, keys, edit)),
        Value::Mapping(map) => {
            for (key, value) in map {
                edit_each(value, &[keys, &[key.as_str().unwrap_or_default()]].concat(), edit);
            }
        }
        _ => {}
    }
}

/// Plain values as YAML. Numbers and booleans lose their quotes, but only where that keeps their spelling.
pub fn to_yaml(mut value: Value) -> Result<String, PlaybookError> {
    edit_each(&mut value, &[], &|_, value| {
        let Value::String(text) = value else { return };
        match (text.parse::<u64>(), text.parse::<bool>()) {
            (Ok(number), _) if number.to_string() == *text => *value = number.into(),
            (_, Ok(flag)) => *value = flag.into(),
            _ => {}
        }
    });
    serde_yaml::to_string(&value).map_err(PlaybookError::new)
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

/// Takes whatever the library finds.
struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Text(text.to_owned()))
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Content, E> {
        Ok(Content::Inferred)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Content, E> {
        Ok(Content::Inferred)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<Content, E> {
        Ok(Content::Inferred)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Content, E> {
        Ok(Content::Inferred)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Content::Map)
    }
}
