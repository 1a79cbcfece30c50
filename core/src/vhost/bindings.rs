//! Binding and unbinding.

use super::{Actor, Alteration, Topology, Vhost};
use crate::access::{Binder, Principal};
use crate::arguments::Invalid;
use crate::catalog::{Definition, Edit, Id};
use crate::cluster::{Notice, Request};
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
    fn resolve(&self, id: Id, binding: Binding, target: Option<Target>, client: Option<Actor<'_>>) -> Result<Route> {
        if binding.source.is_empty() || binding.destination == Destination::Exchange(String::new()) {
            return Err(Error::DefaultExchange);
        }
        let source = self.exchange(&binding.source)?;
        let target = target.map_or_else(|| self.target(&binding.destination, client), Ok)?;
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

    /// Without a `target`, it leads to the one that the binding names.
    pub(super) fn route_as_stored(
        &self,
        id: Id,
        binding: Binding,
        binder: Option<Binder>,
        target: Option<Target>,
    ) -> Result<Route> {
        let binder = binder.map(|binder| {
            Principal::restore(binder, self.name.clone(), &binding.source, &self.node.accounts).map(Arc::new)
        });
        Ok(Route { binder: binder.transpose()?, ..self.resolve(id, binding, target, None)? })
    }

    /// Adds a binding whose definition needs no storing.
    pub fn restore_binding(&self, id: Id, binding: Binding, binder: Option<Binder>) -> Result<()> {
        self.topology.lock().insert(self.route_as_stored(id, binding, binder, None)?, None);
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
            let route = self.resolve(self.node.new_id(), binding.clone(), None, client)?;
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
                if let Some(home) = route.foreign_home() {
                    alteration.referral = Some((home, Request::Notice(route.notice())));
                } else if !alteration.refer(route.is_stored(), || Request::Define(vec![route.definition(self)])) {
                    alteration.put_route(route);
                }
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
            let like = match self.resolve(0, binding.clone(), None, client) {
                Err(Error::NotFound(_)) => return Ok(false),
                resolved => resolved?,
            };
            alteration.is_durable = like.is_stored();
            let Some(route) = alteration.topology.find(&like) else { return Ok(false) };
            if let Some(home) = route.foreign_home() {
                let notice = Notice::Unbound { queue: route.target.id(), binding: binding.clone() };
                alteration.referral = Some((home, Request::Notice(notice)));
            } else if !alteration.refer(route.is_stored(), || Request::Define(vec![Edit::remove(route.id)])) {
                alteration.unbind(&route);
            }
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

impl Route {
    fn definition(&self, vhost: &Vhost) -> Edit {
        let (binding, binder) = (self.to_binding(), self.stored_binder());
        Edit::define(self.id, &Definition::Binding { vhost: vhost.id, binding, binder })
    }
}

impl Alteration<'_> {
    /// Adds a route, or puts it in the place of the one that is the same binding.
    pub(super) fn put_route(&mut self, mut route: Route) {
        let current = self.topology.find(&route);
        route.id = current.as_ref().map_or(route.id, |current| current.id);
        self.edits.extend(route.is_stored().then(|| route.definition(self.vhost)));
        if let Target::Queue(queue) = &route.target {
            self.announce(queue, || route.notice());
        }
        self.topology.insert(route, current.as_ref());
    }

    /// Removes the route that is the same binding as `like`.
    pub(super) fn unbind(&mut self, like: &Route) {
        let Some(route) = self.topology.find(like) else { return };
        if let Target::Queue(queue) = &route.target {
            self.announce(queue, || Notice::Unbound { queue: queue.id, binding: route.to_binding() });
        }
        let unused = self.remove_route(&route);
        self.remove_exchanges(unused.into_iter().collect());
    }

    /// Returns the source, if it is an auto-delete exchange that is to go now.
    pub(super) fn remove_route(&mut self, route: &Arc<Route>) -> Option<Arc<Exchange>> {
        let key = self.topology.key_of(route);
        self.topology.routes.remove(&key)?;
        route.source.replace_route(Some(route), None);
        self.edits.extend(route.is_stored().then(|| Edit::remove(route.id)));
        let unused =
            (route.source.spec.auto_delete && route.source.route_count() == 0).then(|| route.source.clone())?;
        let Some(cluster) = self.vhost.cluster() else { return Some(unused) };
        // Nodes see bindings come and go at different moments, so one of them must decide.
        cluster.report_unused(self.vhost.id, unused.name(), &self.vhost.node);
        None
    }
}
