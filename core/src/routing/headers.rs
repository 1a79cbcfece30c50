//! The headers exchange. Bindings are indexed by their conditions, so a message meets only likely ones.

use super::{Route, Routes};
use crate::arguments::{Arguments, Invalid};
use crate::{Table, Value};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

#[derive(Clone, Copy)]
struct Mode {
    needs_only_one: bool,
    /// Whether arguments that start with `x-` are conditions too.
    with_x: bool,
}

#[derive(Default)]
pub(super) struct HeadersRouter {
    /// A binding that needs all its conditions is under the rarest of them, any other under each.
    by_condition: HashMap<u64, Routes>,
    /// Those with no conditions.
    unconditional: Routes,
    hasher: RandomState,
}

impl Mode {
    fn of(arguments: &Table<'_>) -> Mode {
        let name = arguments.get("x-match").and_then(Value::as_bytes).unwrap_or_default();
        Mode { needs_only_one: name.starts_with(b"any"), with_x: name.ends_with(b"-with-x") }
    }
}

fn conditions<'a>(arguments: &'a Table<'a>, mode: Mode) -> impl Iterator<Item = (&'a [u8], &'a Value<'a>)> {
    arguments.iter().filter(move |(name, _)| *name != b"x-match" && (mode.with_x || !name.starts_with(b"x-")))
}

fn matches(arguments: &Table<'_>, headers: &Table<'_>) -> bool {
    let mode = Mode::of(arguments);
    // A condition without a value asks only for the header to be there.
    let holds = |(name, wanted): (&[u8], &Value<'_>)| {
        headers.get(name).is_some_and(|value| *wanted == Value::Void || wanted.is_equivalent(value))
    };
    let mut conditions = conditions(arguments, mode);
    if mode.needs_only_one { conditions.any(holds) } else { conditions.all(holds) }
}

impl HeadersRouter {
    pub fn check(arguments: &Table<'_>) -> Result<(), Invalid> {
        let modes = ["all", "any", "all-with-x", "any-with-x"].map(|name| (name, ()));
        Arguments(arguments).choice("x-match", &modes).map(drop)
    }

    fn hash(&self, name: &[u8], value: &Value<'_>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name);
        value.hash_loosely(&mut hasher);
        hasher.finish()
    }

    pub fn set(&mut self, route: &Arc<Route>, is_present: bool) {
        let mode = Mode::of(&route.arguments);
        let mut keys: Vec<_> = conditions(&route.arguments, mode).map(|(name, value)| self.hash(name, value)).collect();
        if keys.is_empty() {
            self.unconditional.set(route, is_present);
        } else if is_present && !mode.needs_only_one {
            keys.sort_by_key(|key| self.by_condition.get(key).map_or(0, Routes::len));
            keys.truncate(1);
        }
        keys.into_iter().for_each(|key| Routes::set_under(&mut self.by_condition, key, route, is_present));
    }

    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.by_condition.values().chain([&self.unconditional]).flat_map(Routes::iter)
    }

    pub fn route(&self, headers: &Table<'_>, visit: &mut dyn FnMut(&Arc<Route>)) {
        let keys = headers.iter().flat_map(|(name, value)| [self.hash(name, value), self.hash(name, &Value::Void)]);
        let likely = keys.filter_map(|key| self.by_condition.get(&key)).chain([&self.unconditional]);
        likely.flat_map(Routes::iter).filter(|route| matches(&route.arguments, headers)).for_each(visit);
    }
}
