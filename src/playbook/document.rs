//! YAML as a tree that knows its positions. Scalars stay text, so `"200"` and `200` are the same.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use super::error::{PlaybookError, shown_key};

const MAX_DEPTH: usize = 32;
/// Of the tree with its aliases expanded: its text, and `NODE_WEIGHT` for each node.
const MAX_WEIGHT: usize = 8 << 20;
const NODE_WEIGHT: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub position: Position,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub enum Value {
    Nothing,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub position: Position,
    pub value: Node,
}

/// The file's one document. Empty ones, as a trailing `---` makes, do not count.
pub fn parse(text: &str) -> Result<Node, PlaybookError> {
    let mut reader = Reader { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), weight: 0 };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => {
                return root.ok_or_else(|| PlaybookError::new("is empty; `gameday init` writes a first playbook"));
            }
            (Event::DocumentStart(_), start) => {
                let first = reader.next()?;
                let node = reader.node(first, 0)?;
                if !matches!(node.value, Value::Nothing) && root.replace(node).is_some() {
                    return Err(PlaybookError::at(
                        start,
                        "a second YAML document starts here; keep one playbook in a file",
                    ));
                }
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    weight: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), PlaybookError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) => Err(self.explain(&error)),
            None => Err(PlaybookError::new("ends too soon")),
        }
    }

    fn explain(&self, error: &ScanError) -> PlaybookError {
        let at = position(error.marker());
        let line = self.text.lines().nth(at.line.saturating_sub(1)).unwrap_or_default();
        let hint = if line.chars().take_while(|c| c.is_whitespace()).any(|c| c == '\t') {
            "; indent with spaces, not tabs"
        } else if line.starts_with("```") {
            "; remove the lines of the Markdown fence"
        } else if self.text.contains(":\u{a0}") {
            "; a colon in the file is followed by a no-break space, which must be a plain one"
        } else if error.info().contains("mapping values are not allowed") {
            "; check the indentation, and quote a value that holds `: `"
        } else {
            ""
        };
        PlaybookError::at(at, format!("not valid YAML: {}{hint}", error.info()))
    }

    fn node(&mut self, (event, position): (Event<'a>, Position), depth: usize) -> Result<Node, PlaybookError> {
        self.spend(NODE_WEIGHT, depth, position)?;
        let (value, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| PlaybookError::at(position, "this alias is inside its own anchor"))?;
                self.spend(node.weight(), depth + node.height(), position)?;
                return Ok(node);
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(text.len(), depth, position)?;
                (scalar(&text, style == ScalarStyle::Plain && tag.is_none(), position)?, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (Value::List(self.items(depth + 1)?), anchor, tag),
            Event::MappingStart(anchor, tag) => (Value::Map(self.entries(depth + 1)?), anchor, tag),
            _ => return Err(PlaybookError::at(position, "not valid YAML: expected a value")),
        };
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(PlaybookError::at(position, "YAML tags are not read; quote a value that starts with `!`"));
        }
        let node = Node { position, value };
        if anchor != 0 {
            self.spend(node.weight(), depth, position)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn spend(&mut self, weight: usize, depth: usize, position: Position) -> Result<(), PlaybookError> {
        self.weight += weight;
        if depth > MAX_DEPTH {
            Err(PlaybookError::at(position, format!("is nested more than {MAX_DEPTH} deep, the limit")))
        } else if self.weight > MAX_WEIGHT {
            Err(PlaybookError::at(position, "expands to more than 8 MiB, the limit; use fewer aliases"))
        } else {
            Ok(())
        }
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, PlaybookError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items),
                first => items.push(self.node(first, depth)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, PlaybookError> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut lines = HashMap::new();
        loop {
            let Node { position, value: key } = match self.next()? {
                (Event::MappingEnd, _) => break,
                first => self.node(first, depth)?,
            };
            let Value::Text(key) = key else {
                return Err(PlaybookError::at(position, "expected a key; quote a value that starts with `{`"));
            };
            if let Some(line) = lines.insert(key.clone(), position.line) {
                let message = format!("duplicate key `{}`; it is first set on line {line}", shown_key(&key));
                return Err(PlaybookError::at(position, message));
            }
            let first = self.next()?;
            let value = self.node(first, depth)?;
            match key.as_str() {
                "<<" => merged = entries_to_merge(value)?,
                _ => entries.push(Entry { key, position, value }),
            }
        }
        let mut taken: HashSet<_> = lines.into_keys().collect();
        entries.extend(merged.into_iter().filter(|entry| taken.insert(entry.key.clone())));
        Ok(entries)
    }
}

fn scalar(text: &str, plain: bool, position: Position) -> Result<Value, PlaybookError> {
    if plain && text.starts_with(['“', '‘', '„']) && text.ends_with(['”', '’', '“']) {
        return Err(PlaybookError::at(position, "these are typographic quotes; retype them as \" or '"));
    }
    let nothing = plain && matches!(text, "" | "~" | "null" | "Null" | "NULL");
    Ok(if nothing { Value::Nothing } else { Value::Text(text.to_owned()) })
}

fn entries_to_merge(node: Node) -> Result<Vec<Entry>, PlaybookError> {
    match node.value {
        Value::Map(entries) => Ok(entries),
        Value::List(items) => Ok(items.into_iter().map(entries_to_merge).collect::<Result<Vec<_>, _>>()?.concat()),
        _ => Err(PlaybookError::at(node.position, "`<<` merges keys and values, such as an alias of them")),
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().iter().map(|entry| &entry.value))
    }

    fn weight(&self) -> usize {
        let keys: usize = self.entries().iter().map(|entry| entry.key.len()).sum();
        NODE_WEIGHT + keys + self.text().map_or(0, str::len) + self.children().map(Node::weight).sum::<usize>()
    }

    fn height(&self) -> usize {
        self.children().map(|child| child.height() + 1).max().unwrap_or(0)
    }

    pub fn to_yaml(&self) -> String {
        serde_yaml::to_string(&self.typed()).unwrap_or_default()
    }

    /// Numbers and booleans lose their quotes, but only where that keeps their spelling.
    fn typed(&self) -> serde_yaml::Value {
        match &self.value {
            Value::Nothing => serde_yaml::Value::Null,
            Value::Text(text) => match (text.parse::<u64>(), text.parse::<bool>()) {
                (Ok(number), _) if number.to_string() == *text => number.into(),
                (_, Ok(flag)) => flag.into(),
                _ => text.as_str().into(),
            },
            Value::List(items) => items.iter().map(Node::typed).collect(),
            Value::Map(entries) => serde_yaml::Value::Mapping(
                entries.iter().map(|entry| (entry.key.as_str().into(), entry.value.typed())).collect(),
            ),
        }
    }
}
