//! Exchanges and bindings: which queues a message reaches.

mod binding;
mod exchange;
mod hashing;
mod headers;
mod trie;

#[cfg(test)]
pub(crate) mod tests;

pub use binding::{Binding, Destination, Filter};
pub(crate) use exchange::{Exchange, Query, Route, Target};
pub(crate) use trie::{Part, levels, parts};
pub use trie::{Syntax, TopicTrie};

use crate::catalog::Id;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Taking a route out of a longer list would move too many others.
const LONGEST_LIST: usize = 4096;

/// Routes sorted by id, so that one of many is quickly found, and those that the list had no room for.
#[derive(Default)]
#[expect(clippy::box_collection, reason = "a third of the size while there are none")]
struct Routes(smallvec::SmallVec<[Arc<Route>; 1]>, Option<Box<BTreeMap<Id, Arc<Route>>>>);

impl Routes {
    fn len(&self) -> usize {
        self.0.len() + self.1.as_ref().map_or(0, |more| more.len())
    }

    fn set(&mut self, route: &Arc<Route>, is_present: bool) {
        self.1.take_if(|more| more.remove(&route.id).is_some() && more.is_empty());
        match (self.0.binary_search_by_key(&route.id, |route| route.id), is_present) {
            (Err(place), true) if self.0.len() < LONGEST_LIST => self.0.insert(place, route.clone()),
            (Err(_), true) => drop(self.1.get_or_insert_default().insert(route.id, route.clone())),
            (Ok(place), false) => drop(self.0.remove(place)),
            _ => {}
        }
    }

    /// Sets the route in the list under `key`, leaving no empty list behind.
    fn set_under<K: std::hash::Hash + Eq>(
        map: &mut foldhash::HashMap<K, Routes>,
        key: K,
        route: &Arc<Route>,
        is_present: bool,
    ) {
        let mut entry = match map.entry(key) {
            std::collections::hash_map::Entry::Occupied(entry) => entry,
            vacant => vacant.insert_entry(Routes::default()),
        };
        entry.get_mut().set(route, is_present);
        if entry.get().len() == 0 {
            entry.remove();
        }
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.0.iter().chain(self.1.iter().flat_map(|more| more.values()))
    }
}
