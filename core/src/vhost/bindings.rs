//! Binding and unbinding.

use super::{Actor, Alteration, Topology, Vhost};
use crate::access::{Binder, Principal};
use crate::arguments::Invalid;
use crate::catalog::{Definition, Edit, Id};
use crate::routing::{Exchange, Route, Target};
use crate::{Binding, Bound, Completion, Destination, Error, QueueRole, Result, TOPIC_EXCHANGE, Value};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

const RETAINED_ARGUMENT: &str = "x-retained";

impl Topology {
    pub(super) fn routes_to(&self, target: Id) -> impl Iterator<Item = Arc<Route>> {
        self.routes.range((target, 0, 0)..(target + 1, 0, 0)).map(|(_, route)| route.clone())
    }

    fn key_of(&self, route: &Route) -> (Id, u64, Id) {
        let mut hasher = self.hasher.build_hasher();
        (route.source.id, &route.key).hash(&mut hasher);
        for (name, value) in route.arguments.sorted() {
            hasher.write(name);
            value.hash_loosely(&mut hasher);
        }
        (route.target.id(), hasher.finish(), route.id)
    }

    /// The route that is the same binding as `like`, whatever its filter's options.
    fn find(&self, like: &Route) -> Option<Arc<Route>> {
        let (target, hash, _) = self.key_of(like);
        let is_same = |route: &&Arc<Route>| {
            (route.source.id, &route.key, route.filter.is_some()) == (like.source.id, &like.key, like.filter.is_some())
                && route.arguments.is_equivalent(&like.arguments)
        };
        self.routes.range((target, hash, 0)..=(target, hash, Id::MAX)).map(|(_, route)| route).find(is_same).cloned()
    }

    fn insert(&mut self, route: Route, replacing: Option<&Arc<Route>>) {
        let route = Arc::new(route);
        route.source.replace_route(replacing, Some(&route));
        self.routes.insert(self.key_of(&route), route);
    }
}

impl Vhost {
    fn resolve(&self, id: Id, binding: Binding, client: Option<Actor<'_>>) -> Result<Route> {
        if binding.source.is_empty() || binding.destination == Destination::Exchange(String::new()) {
            return Err(Error::DefaultExchange);
        }
        let source = self.exchange(&binding.source)?;
        let target = self.target(&binding.destination, client)?;
        let binder = client.filter(|_| source.is_topic()).map(|client| client.principal.clone());
        let Binding { key, arguments, filter, .. } = binding;
        Ok(Route {
            id,
            source,
            target,
            key: key.into(),
            arguments,
            filter,
            binder,
            carried: 0.into(),
            cleared: 0.into(),
        })
    }

    pub fn target(&self, destination: &Destination, client: Option<Actor<'_>>) -> Result<Target> {
        match destination {
            Destination::Queue(name) => self.queue_for(name, client).map(Target::Queue),
            Destination::Exchange(name) => self.exchange(name).map(Target::Exchange),
        }
    }

    /// Adds a binding whose definition needs no storing.
    pub fn restore_binding(&self, id: Id, binding: Binding, binder: Option<Binder>) -> Result<()> {
        let binder = binder.map(|binder| {
            Principal::restore(binder, self.name.clone(), &binding.source, &self.node.accounts).map(Arc::new)
        });
        self.topology.lock().insert(Route { binder: binder.transpose()?, ..self.resolve(id, binding, None)? }, None);
        Ok(())
    }

    pub fn bind(self: &Arc<Self>, binding: Binding, client: Option<Actor<'_>>) -> Result<Bound> {
        let invalid = |invalid: Invalid| invalid.of(self.resource("binding to exchange", &binding.source));
        let wants_retained = binding.arguments.get(RETAINED_ARGUMENT).is_some_and(Value::is_true);
        if wants_retained
            && (binding.source != TOPIC_EXCHANGE || matches!(binding.destination, Destination::Exchange(_)))
        {
            return Err(invalid(Invalid::new(
                RETAINED_ARGUMENT,
                "only a queue bound to amq.topic gets retained messages",
            )));
        }
        let (is_new, completion) = self.alter(|alteration| {
            let mut route = self.resolve(self.node.new_id(), binding.clone(), client)?;
            route.source.check(&binding).map_err(invalid)?;
            if let Target::Queue(queue) = &route.target
                && queue.spec.role == QueueRole::Delay
            {
                return Err(Error::InExclusiveUse(queue.resource()));
            }
            alteration.is_durable = route.is_stored();
            let current = alteration.topology.find(&route);
            // A session that comes back with a new token must not go on under the old one's permissions.
            let account = |route: &Route| route.binder.as_ref().map(|binder| Arc::as_ptr(&binder.account));
            let is_session = matches!(&route.target, Target::Queue(queue) if queue.spec.role == QueueRole::Session);
            let is_outdated = |current: &Arc<Route>| {
                current.filter != route.filter
                    || is_session && route.filter.is_some() && account(current) != account(&route)
            };
            if current.is_none() {
                self.node.admit_growth()?;
            }
            if current.as_ref().is_none_or(is_outdated) {
                route.id = current.as_ref().map_or(route.id, |current| current.id);
                if route.is_stored() {
                    let binder = route.binder.as_ref().map(|binder| binder.as_binder(&binding.source));
                    let definition = Definition::Binding { vhost: self.id, binding: binding.clone(), binder };
                    alteration.edits.push(Edit::define(route.id, &definition));
                }
                alteration.topology.insert(route, current.as_ref());
            }
            Ok(current.is_none())
        })?;
        if is_new && wants_retained {
            self.send_retained(&binding, client)?;
        }
        Ok(Bound { is_new, completion })
    }

    /// A binding between things that do not exist is as good as removed.
    pub fn unbind(self: &Arc<Self>, binding: &Binding, client: Option<Actor<'_>>) -> Result<(bool, Completion)> {
        self.alter(|alteration| {
            let like = match self.resolve(0, binding.clone(), client) {
                Err(Error::NotFound(_)) => return Ok(false),
                resolved => resolved?,
            };
            alteration.is_durable = like.is_stored();
            let Some(route) = alteration.topology.find(&like) else { return Ok(false) };
            let unused = alteration.remove_route(&route);
            alteration.remove_exchanges(unused.into_iter().collect());
            Ok(true)
        })
    }

    pub fn routes(&self) -> Vec<Arc<Route>> {
        self.topology.lock().routes.values().cloned().collect()
    }

    /// The oldest first.
    pub fn routes_to(&self, target: Id) -> Vec<Arc<Route>> {
        let mut routes: Vec<_> = self.topology.lock().routes_to(target).collect();
        routes.sort_by_key(|route| route.id);
        routes
    }
}

impl Alteration<'_> {
    /// Returns the source, if it is an auto-delete exchange that is now unused.
    pub(super) fn remove_route(&mut self, route: &Arc<Route>) -> Option<Arc<Exchange>> {
        let key = self.topology.key_of(route);
        self.topology.routes.remove(&key)?;
        route.source.replace_route(Some(route), None);
        self.edits.extend(route.is_stored().then(|| Edit::remove(route.id)));
        (route.source.spec.auto_delete && route.source.route_count() == 0).then(|| route.source.clone())
    }
}
