//! Walks a saved list, and hands each object on as soon as its kind is known.

use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::Saved;
use crate::k8s::objects::Resource;

/// Reads an object, or a list of them, into `Saved`.
pub struct ListWalker<'a> {
    saved: &'a mut Saved,
    /// The items of the API's own lists, such as a `PodList`, do not state their kind.
    implied_kind: Option<&'a str>,
}

impl<'de> DeserializeSeed<'de> for ListWalker<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ListWalker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// The usual error would quote the string, which may be a whole file of any kind.
    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom("found plain text, not a Kubernetes object or list"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(ListWalker { saved: self.saved, implied_kind: self.implied_kind })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut before, mut kind, mut is_list) = (Vec::new(), None::<String>, false);
        let mut has_version = false;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" if is_list || kind.is_none() => {
                    is_list = true;
                    let implied_kind =
                        kind.as_deref().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
                    map.next_value_seed(ListWalker { saved: self.saved, implied_kind })?;
                }
                "kind" => is_list = kind.insert(map.next_value()?).ends_with("List"),
                _ => {
                    has_version |= key == "apiVersion";
                    before.push((key, map.next_value()?));
                }
            }
            // Other API groups have kinds of the same names.
            if let Some(kind) = kind.as_deref().filter(|_| has_version && !is_list) {
                return self.object(kind, before, Some(map));
            }
        }
        match kind.as_deref().or(self.implied_kind) {
            _ if is_list => Ok(()),
            Some(kind) => self.object(kind, before, None::<A>),
            None => Err(A::Error::custom("an object has no `kind`")),
        }
    }
}

impl<'a> ListWalker<'a> {
    pub fn of(saved: &'a mut Saved) -> Self {
        Self { saved, implied_kind: None }
    }

    fn object<'de, A: MapAccess<'de>>(
        self,
        kind: &str,
        before: Vec<(String, Value)>,
        rest: Option<A>,
    ) -> Result<(), A::Error> {
        let version = before.iter().find(|(key, _)| key == "apiVersion").and_then(|(_, value)| value.as_str());
        let resource = Resource::all().find(|resource| resource.describes(kind, version));
        let object = MapAccessDeserializer::new(Resumed { before, value: None, rest });
        match resource {
            Some(resource) => self.saved.keep(resource, object),
            None => IgnoredAny::deserialize(object).map(drop),
        }
    }
}

/// An object's fields: those that came before its kind, and then those still to be read.
struct Resumed<A> {
    before: Vec<(String, Value)>,
    value: Option<Value>,
    rest: Option<A>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match (self.before.pop(), &mut self.rest) {
            (Some((key, value)), _) => {
                self.value = Some(value);
                seed.deserialize(key.into_deserializer()).map(Some)
            }
            (None, Some(rest)) => rest.next_key_seed(seed),
            (None, None) => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match (self.value.take(), &mut self.rest) {
            (None, Some(rest)) => rest.next_value_seed(seed),
            (value, _) => seed.deserialize(value.unwrap_or_default()).map_err(A::Error::custom),
        }
    }
}
