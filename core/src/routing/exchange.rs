//! An exchange: an index of routes, in the shape that its type needs.

use super::hashing::HashRouter;
use super::headers::HeadersRouter;
use super::{Binding, Destination, Filter, Part, Routes, Syntax, TopicTrie, levels, parts};
use crate::access::{Action, Binder, Principal};
use crate::arguments::{Arguments, Invalid};
use crate::catalog::Id;
use crate::queue::Queue;
use crate::{Error, ExchangeSpec, Format, Message, Properties, Resource, Result, Table};
use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard};
use foldhash::HashMap;
use parking_lot::RwLock;
use std::cell::OnceCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};

/// Each may be tried for every level of a key. An AMQP key has room for no more.
const MAX_PATTERN_LEVELS: usize = 256;

const DELAYED: &str = "x-delayed-message";

pub(crate) struct Exchange {
    pub id: Id,
    pub spec: ExchangeSpec,
    /// It is durable, or in a cluster, which keeps every exchange.
    pub is_stored: bool,
    /// Holds a message back for its `x-delay`.
    pub delays: bool,
    /// Takes what no binding matches.
    pub alternate: RwLock<Option<Arc<str>>>,
    pub received: AtomicU64,
    pub routed: AtomicU64,
    is_topic: bool,
    /// Sharded, since every thread reads it for each message whose key differs from the last.
    router: ShardedLock<Router>,
    route_count: AtomicUsize,
}

enum Router {
    Direct(HashMap<Box<[u8]>, Routes>),
    Fanout(Routes),
    Topic(TopicTrie<Routes>),
    Headers(HeadersRouter),
    Hash(HashRouter),
}

/// A binding in use.
pub(crate) struct Route {
    pub id: Id,
    pub source: Arc<Exchange>,
    pub target: Target,
    pub key: Box<[u8]>,
    pub arguments: Table<'static>,
    pub filter: Option<Filter>,
    /// It carries only the keys that its maker may read.
    pub binder: Option<Arc<Principal>>,
    pub carried: AtomicU64,
    /// The revision of the binder's rights, and below it the length from which they allow every key that matches.
    pub cleared: AtomicU64,
}

#[derive(Clone)]
pub(crate) enum Target {
    Queue(Arc<Queue>),
    Exchange(Arc<Exchange>),
}

/// A message being routed. Its properties are read only if an exchange asks for them.
pub(crate) struct Query<'a> {
    pub message: &'a Message,
    formats: &'a [Format],
    properties: OnceCell<Box<Properties<'a>>>,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(message: &'a Message, formats: &'a [Format]) -> Self {
        Query { message, formats, properties: OnceCell::new() }
    }

    pub fn properties(&self) -> &Properties<'a> {
        self.properties.get_or_init(|| Box::new(self.message.properties(self.formats)))
    }

    /// Whether the key alone decided so far.
    pub fn used_only_the_key(&self) -> bool {
        self.properties.get().is_none()
    }
}

impl Exchange {
    /// The arguments that a second declaration must repeat.
    pub const DEFINING_ARGUMENTS: [&str; 4] = ["alternate-exchange", "x-delayed-type", "hash-header", "hash-property"];

    pub fn new(id: Id, spec: ExchangeSpec, vhost: &str) -> Result<Exchange> {
        let invalid = |invalid: Invalid| invalid.of(Resource::new("exchange", &spec.name, vhost));
        let arguments = Arguments(&spec.arguments);
        let delays = spec.kind == DELAYED;
        let kind =
            if delays { arguments.bytes("x-delayed-type").map_err(invalid)? } else { Some(spec.kind.as_bytes()) };
        let router = match kind.unwrap_or_default() {
            b"direct" => Router::Direct(HashMap::default()),
            b"fanout" => Router::Fanout(Routes::default()),
            b"topic" => Router::Topic(TopicTrie::default()),
            b"headers" => Router::Headers(HeadersRouter::default()),
            b"x-consistent-hash" => Router::Hash(HashRouter::new(arguments).map_err(invalid)?),
            _ if delays => return Err(invalid(Invalid::new("x-delayed-type", "it must be an existing exchange type"))),
            _ => return Err(Error::UnknownExchangeType(spec.kind)),
        };
        arguments.bytes("alternate-exchange").map_err(invalid)?;
        let is_topic = matches!(router, Router::Topic(_));
        let (alternate, received, routed, route_count) = Default::default();
        Ok(Exchange {
            id,
            is_stored: spec.durable,
            spec,
            delays,
            alternate,
            received,
            routed,
            is_topic,
            router: router.into(),
            route_count,
        })
    }

    #[inline]
    fn router(&self) -> ShardedLockReadGuard<'_, Router> {
        self.router.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// The default exchange has no routes: a key is the name of a queue.
    #[inline]
    pub fn is_default(&self) -> bool {
        self.spec.name.is_empty()
    }

    #[inline]
    pub fn is_topic(&self) -> bool {
        self.is_topic
    }

    pub fn route_count(&self) -> usize {
        self.route_count.load(Ordering::Relaxed)
    }

    /// Refuses a binding that this type of exchange can't use.
    pub fn check(&self, binding: &Binding) -> Result<(), Invalid> {
        match &*self.router() {
            Router::Headers(_) => HeadersRouter::check(&binding.arguments),
            Router::Hash(_) => HashRouter::weight(&binding.key).map(drop),
            Router::Topic(_) if levels(&binding.key).count() > MAX_PATTERN_LEVELS => {
                Err(Invalid::new("routing_key", format!("a pattern may have at most {MAX_PATTERN_LEVELS} levels")))
            }
            _ => Ok(()),
        }
    }

    /// Takes `old` out and puts `new` in, so that no message falls between them.
    pub fn replace_route(&self, old: Option<&Arc<Route>>, new: Option<&Arc<Route>>) {
        let mut router = self.router.write().unwrap_or_else(PoisonError::into_inner);
        for (route, is_present) in old.map(|old| (old, false)).into_iter().chain(new.map(|new| (new, true))) {
            self.route_count.fetch_add(if is_present { 1 } else { usize::MAX }, Ordering::Relaxed);
            match &mut *router {
                Router::Direct(by_key) => Routes::set_under(by_key, route.key.clone(), route, is_present),
                Router::Fanout(routes) => routes.set(route, is_present),
                Router::Topic(trie) => trie.update(&route.key, Syntax::of(route.filter), |routes| {
                    routes.get_or_insert_default().set(route, is_present);
                    routes.take_if(|routes| routes.len() == 0);
                }),
                Router::Headers(router) => router.set(route, is_present),
                Router::Hash(router) => router.set(route, is_present),
            }
        }
    }

    /// Each route, once or more.
    pub fn routes(&self) -> Vec<Arc<Route>> {
        match &*self.router() {
            Router::Direct(by_key) => by_key.values().flat_map(Routes::iter).cloned().collect(),
            Router::Fanout(routes) => routes.iter().cloned().collect(),
            Router::Topic(trie) => trie.values().flat_map(Routes::iter).cloned().collect(),
            Router::Headers(router) => router.routes().cloned().collect(),
            Router::Hash(router) => router.routes().cloned().collect(),
        }
    }

    /// Visits each route that matches, once or more.
    #[inline]
    pub fn route(&self, key: &[u8], query: &Query<'_>, mut visit: impl FnMut(&Arc<Route>)) {
        let mut visit_all = |routes: &Routes| routes.iter().for_each(&mut visit);
        match &*self.router() {
            Router::Direct(by_key) => by_key.get(key).into_iter().for_each(visit_all),
            Router::Fanout(routes) => visit_all(routes),
            Router::Topic(trie) => trie.for_each_match(key, visit_all),
            Router::Headers(router) => router.route(&query.properties().headers, &mut visit),
            Router::Hash(router) => router.choose(key, query).into_iter().for_each(visit),
        }
    }
}

impl Syntax {
    pub(crate) fn of(filter: Option<Filter>) -> Syntax {
        if filter.is_some() { Syntax::Filter } else { Syntax::Binding }
    }
}

impl Target {
    pub fn id(&self) -> Id {
        match self {
            Target::Queue(queue) => queue.id,
            Target::Exchange(exchange) => exchange.id,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Target::Queue(queue) => queue.name(),
            Target::Exchange(exchange) => exchange.name(),
        }
    }

    pub fn is_stored(&self) -> bool {
        match self {
            Target::Queue(queue) => queue.nature.is_stored,
            Target::Exchange(exchange) => exchange.is_stored,
        }
    }
}

impl Route {
    #[inline]
    pub fn may_carry(&self, key: &[u8]) -> bool {
        let Some(binder) = self.binder.as_ref().filter(|binder| binder.account.limits_keys()) else { return true };
        let (revision, mut cleared) = (u64::from(binder.account.revision()), self.cleared.load(Ordering::Relaxed));
        if cleared >> 32 != revision {
            cleared = revision << 32 | u64::from(self.cleared_length(binder));
            self.cleared.store(cleared, Ordering::Relaxed);
        }
        key.len() >= cleared as u32 as usize || binder.may_use_key(Action::Read, &self.source, Some(key))
    }

    /// A key that matches, and is as long as the pattern's words before any wildcard, starts with them.
    #[cold]
    fn cleared_length(&self, binder: &Principal) -> u32 {
        let words = parts(&self.key, Syntax::of(self.filter))
            .map_while(|part| if let Part::Word(word) = part { Some(word.len() + 1) } else { None });
        let start = &self.key[..words.sum::<usize>().min(self.key.len())];
        if binder.keys(Action::Read, &self.source).include_all_from(start) { start.len() as u32 } else { u32::MAX }
    }

    pub fn is_stored(&self) -> bool {
        self.source.is_stored && self.target.is_stored()
    }

    pub fn stored_binder(&self) -> Option<Binder> {
        self.binder.as_ref().map(|binder| binder.as_binder(self.source.name()))
    }

    pub fn to_binding(&self) -> Binding {
        let destination = match &self.target {
            Target::Queue(queue) => Destination::Queue(queue.name().into()),
            Target::Exchange(exchange) => Destination::Exchange(exchange.name().into()),
        };
        let (source, key, arguments) = (self.source.name().into(), self.key.to_vec(), self.arguments.clone());
        Binding { source, destination, key, arguments, filter: self.filter }
    }
}
