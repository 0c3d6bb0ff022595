//! The names that a target's backends give for themselves.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::journal::requests::MOST_BACKENDS;

const LONGEST_NAME: usize = 253;

/// Holds each backend's name once, so that a request allocates none, and holds a bounded number of them.
#[derive(Default)]
pub struct BackendNames(Mutex<HashMap<Box<[u8]>, Arc<str>>>);

impl BackendNames {
    /// The name as text; `None` for a new one when there is no more room.
    pub fn intern(&self, name: &[u8]) -> Option<Arc<str>> {
        let name = &name[..name.len().min(LONGEST_NAME)];
        let mut names = self.0.lock();
        if !names.contains_key(name) && names.len() < MOST_BACKENDS {
            names.insert(name.into(), String::from_utf8_lossy(name).into());
        }
        names.get(name).cloned()
    }
}
