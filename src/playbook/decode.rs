//! Feeds the tree to serde, noting the way to any mistake.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error, Unexpected, Visitor};

use super::document::{Entry, Node, Value};
use super::error::{PlaybookError, Under};

impl Node {
    fn instead_of(&self, expected: &str) -> PlaybookError {
        let found = match self.value {
            Value::Nothing => Unexpected::Unit,
            Value::Text(_) => Unexpected::Other("text"),
            Value::List(_) => Unexpected::Seq,
            Value::Map(_) => Unexpected::Map,
        };
        PlaybookError::invalid_type(found, &expected)
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = PlaybookError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        match &self.value {
            Value::Nothing => Err(PlaybookError::new("has no value; give it one, or remove it")),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    /// A key with no value is not a key left out: an empty `context:` must not switch a guard off.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        visitor.visit_some(self)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        match self.text().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(PlaybookError::new("expected true or false")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        match self.value {
            Value::Map(_) => Err(self.instead_of("a single value (quote one that starts with `{` or holds `: `)")),
            Value::List(_) => Err(self.instead_of("a single value")),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        match self.value {
            Value::List(_) | Value::Nothing => visitor.visit_seq(Items(self.items().iter().enumerate())),
            _ => Err(self.instead_of("a list, as `[a, b]` or as lines that start with `- `")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlaybookError> {
        match self.value {
            Value::Map(_) | Value::Nothing => visitor.visit_map(Entries(self.entries())),
            _ => Err(self.instead_of("keys and values")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, PlaybookError> {
        match self.value {
            Value::Map(_) | Value::Nothing => self.deserialize_map(visitor),
            _ => Err(self.instead_of(&format!("keys and values ({})", crate::text::some_of(keys, 6)))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, PlaybookError> {
        match (&self.value, self.entries()) {
            (Value::Text(word), _) => {
                visitor.visit_enum(Variant(&word.to_lowercase(), &Node { value: Value::Nothing, ..*self }))
            }
            (_, [entry]) => visitor.visit_enum(Variant(&entry.key, &entry.value)),
            (_, [first, second, ..]) => {
                let message = format!("indent it under `{}`, or start a new step with `- `", first.key);
                Err(PlaybookError::new(message).under(second.key.as_str()))
            }
            _ => Err(self.instead_of(&format!("one of: {}", names.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = PlaybookError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, PlaybookError> {
        self.0.next().map(|(index, item)| seed.deserialize(item).under(index)).transpose()
    }
}

struct Entries<'a>(&'a [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = PlaybookError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, PlaybookError> {
        let key = self.0.first().map(|entry| entry.key.as_str());
        key.map(|key| seed.deserialize(StrDeserializer::new(key)).under(key)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, PlaybookError> {
        let entry = self.0.split_off_first().ok_or_else(|| PlaybookError::new("has no value"))?;
        seed.deserialize(&entry.value).under(entry.key.as_str())
    }
}

/// A word such as `fresh`, or a step's name and what is under it.
struct Variant<'a>(&'a str, &'a Node);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = PlaybookError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), PlaybookError> {
        Ok((seed.deserialize(StrDeserializer::<PlaybookError>::new(self.0))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = PlaybookError;

    fn unit_variant(self) -> Result<(), PlaybookError> {
        match self.1.value {
            Value::Nothing => Ok(()),
            _ => Err(PlaybookError::new("takes no value").under(self.0)),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, PlaybookError> {
        seed.deserialize(self.1).under(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, PlaybookError> {
        self.1.deserialize_seq(visitor).under(self.0)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, PlaybookError> {
        self.1.deserialize_struct("", keys, visitor).under(self.0)
    }
}

// Serde's untagged enums forget why each form failed, so these two choose by shape instead.

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Either<Short, Keyed> {
    Short(Short),
    Keyed(Keyed),
}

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

trait Shaped<'de>: Sized {
    fn read<D: Deserializer<'de>>(shape: Shape, content: D) -> Result<Self, D::Error>;
}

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
