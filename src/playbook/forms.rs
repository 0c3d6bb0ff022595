//! Keys that can be written in two forms. Serde's untagged enums forget why each form failed, so these choose by shape.

use std::fmt;
use std::marker::PhantomData;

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

/// A type whose form depends on the shape of what is written.
trait Shaped<'de>: Sized {
    fn read<D: Deserializer<'de>>(shape: Shape, content: D) -> Result<Self, D::Error>;
}

/// The three things that a YAML value can be.
enum Shape {
    Text,
    List,
    Map,
}

impl<'de, Short: Deserialize<'de>, Keyed: Deserialize<'de>> Shaped<'de> for Either<Short, Keyed> {
    fn read<D: Deserializer<'de>>(shape: Shape, content: D) -> Result<Self, D::Error> {
        match shape {
            Shape::Text | Shape::List => Short::deserialize(content).map(Self::Short),
            Shape::Map => Keyed::deserialize(content).map(Self::Keyed),
        }
    }
}

impl<'de, T: Deserialize<'de>> Shaped<'de> for OneOrMore<T> {
    fn read<D: Deserializer<'de>>(shape: Shape, content: D) -> Result<Self, D::Error> {
        match shape {
            Shape::Text | Shape::Map => T::deserialize(content).map(Self::One),
            Shape::List => Vec::deserialize(content).map(Self::More),
        }
    }
}

impl<'de, Short: Deserialize<'de>, Keyed: Deserialize<'de>> Deserialize<'de> for Either<Short, Keyed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape(PhantomData))
    }
}

/// Tells a `Shaped` type which shape it has got.
struct ByShape<T>(PhantomData<T>);

impl<'de, T: Shaped<'de>> Visitor<'de> for ByShape<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        T::read(Shape::Text, StrDeserializer::new(text))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::read(Shape::List, SeqAccessDeserializer::new(items))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::read(Shape::Map, MapAccessDeserializer::new(entries))
    }
}
