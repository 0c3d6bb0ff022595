//! Keys that can be written in two forms. Serde's untagged enums forget why each form failed, so these choose by shape.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, Deserializer, Error, Visitor};

// A value in its short form, or as keys and values. (A doc comment would get into the schema.)
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Either<Short, Keyed> {
    Short(Short),
    Keyed(Keyed),
}

// One value, or a list of them.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(one) => vec![one],
            Self::More(more) => more,
        }
    }
}

impl<'de, Short: Deserialize<'de>, Keyed: Deserialize<'de>> Deserialize<'de> for Either<Short, Keyed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape { text: Self::Short, list: Self::Short, map: Self::Keyed })
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape { text: Self::One, list: Self::More, map: Self::One })
    }
}

/// Reads a value with the constructor for its shape.
struct ByShape<Text, List, Map, T> {
    text: fn(Text) -> T,
    list: fn(List) -> T,
    map: fn(Map) -> T,
}

impl<'de, Text, List, Map, T> Visitor<'de> for ByShape<Text, List, Map, T>
where
    Text: Deserialize<'de>,
    List: Deserialize<'de>,
    Map: Deserialize<'de>,
{
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        Text::deserialize(StrDeserializer::new(text)).map(self.text)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        List::deserialize(SeqAccessDeserializer::new(items)).map(self.list)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        Map::deserialize(MapAccessDeserializer::new(entries)).map(self.map)
    }
}
