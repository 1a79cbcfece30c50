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

use std::sync::Arc;

/// Routes sorted by id, so that one of many is quickly found.
#[derive(Default)]
struct Routes(smallvec::SmallVec<[Arc<Route>; 1]>);

impl Routes {
    fn set(&mut self, route: &Arc<Route>, is_present: bool) {
        match (self.0.binary_search_by_key(&route.id, |route| route.id), is_present) {
            (Err(place), true) => self.0.insert(place, route.clone()),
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
        if entry.get().0.is_empty() {
            entry.remove();
        }
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.0.iter()
    }
}
