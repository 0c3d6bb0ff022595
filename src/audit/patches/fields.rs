//! YAML that is laid out as people write it.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{FlowMap, FlowSeq};

/// A mapping that keeps its keys in the order in which people read them.
#[derive(Default)]
pub struct Fields(Vec<(String, Field)>);

/// A value, and whether it is written on one line.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Field {
    Scalar(Value),
    Map(Fields),
    List(Vec<Field>),
    InlineMap(FlowMap<Fields>),
    InlineList(FlowSeq<Vec<Field>>),
}

impl Fields {
    pub fn of(key: &str, value: impl Into<Field>) -> Self {
        Self::default().and(key, value)
    }

    pub fn and(mut self, key: &str, value: impl Into<Field>) -> Self {
        self.0.push((key.to_owned(), value.into()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The library quotes whatever kubectl, which reads YAML 1.1, could take for no string.
    pub fn yaml(&self) -> String {
        let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(self, options).expect("plain values can be written as YAML")
    }

    pub fn inline(self) -> Field {
        Field::InlineMap(FlowMap(self))
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl Field {
    pub fn list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn inline_list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::InlineList(FlowSeq(items.into_iter().map(Into::into).collect()))
    }
}

impl From<Fields> for Field {
    fn from(fields: Fields) -> Self {
        Self::Map(fields)
    }
}

impl<T: Into<Value>> From<T> for Field {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}
