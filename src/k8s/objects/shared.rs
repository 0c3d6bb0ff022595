//! Values that many objects have in common, held once.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

/// Lists come in order of name, so a workload's pods are read together and a short memory is enough.
const SLOTS: usize = 256;

type Slot = Option<Arc<dyn Any + Send + Sync>>;

thread_local! {
    static RECENT: RefCell<[Slot; SLOTS]> = const { RefCell::new([const { None }; SLOTS]) };
}

/// Reads as `T` does, but shares the memory of an equal value that was read lately.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Shared<T>(Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'a, T> IntoIterator for &'a Shared<Vec<T>> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'de, T: Deserialize<'de> + Eq + Hash + Send + Sync + 'static> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = T::deserialize(deserializer)?;
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[hasher.finish() as usize % SLOTS];
            let known = slot.take().and_then(|known| known.downcast::<T>().ok()).filter(|known| **known == value);
            let shared = known.unwrap_or_else(|| Arc::new(value));
            *slot = Some(shared.clone());
            Ok(Self(shared))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_share_memory_and_colliding_ones_stay_apart() {
        let numbers: Vec<_> = (0..4 * SLOTS).flat_map(|number| [number, number]).collect();
        let read: Vec<Shared<usize>> = serde_json::from_value(numbers.clone().into()).unwrap();
        assert!(read.iter().map(|it| **it).eq(numbers));
        assert!(read.chunks(2).all(|pair| Arc::ptr_eq(&pair[0].0, &pair[1].0)));
    }
}
