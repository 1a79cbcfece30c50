//! Declaring and deleting exchanges.

use super::{Alteration, RESERVED_PREFIX, Vhost};
use crate::arguments::Comparison;
use crate::catalog::{Definition, Edit, Id};
use crate::cluster::Request;
use crate::node::Node;
use crate::routing::Exchange;
use crate::{Completion, Error, ExchangeSpec, Result, TOPIC_EXCHANGE};
use std::sync::Arc;

/// Names, types, and whether they are internal.
const BUILT_IN: [(&str, &str, bool); 8] = [
    ("", "direct", false),
    ("amq.direct", "direct", false),
    ("amq.fanout", "fanout", false),
    (TOPIC_EXCHANGE, "topic", false),
    ("amq.headers", "headers", false),
    ("amq.match", "headers", false),
    ("amq.rabbitmq.trace", "topic", true),
    ("amq.rabbitmq.log", "topic", true),
];

pub(super) fn built_in(node: &Node) -> impl Iterator<Item = Arc<Exchange>> {
    BUILT_IN.into_iter().map(|(name, kind, internal)| {
        let spec = ExchangeSpec { name: name.into(), kind: kind.into(), durable: true, internal, ..Default::default() };
        Arc::new(Exchange::new(node.new_id(), spec, "").expect("the built-in exchanges are valid"))
    })
}

impl Vhost {
    pub fn exchanges(&self) -> Vec<Arc<Exchange>> {
        self.exchanges.iter().map(|found| found.clone()).collect()
    }

    pub(super) fn new_exchange(&self, id: Id, spec: ExchangeSpec) -> Result<Exchange> {
        let mut exchange = Exchange::new(id, spec, &self.name)?;
        exchange.is_stored |= self.cluster().is_some();
        Ok(exchange)
    }

    /// Adds an exchange whose definition needs no storing.
    pub fn restore_exchange(&self, id: Id, spec: ExchangeSpec) -> Result<()> {
        self.exchanges.insert(spec.name.clone(), Arc::new(self.new_exchange(id, spec)?));
        Ok(())
    }

    pub fn find_exchange(&self, name: &str) -> Option<Arc<Exchange>> {
        self.exchanges.get(name).map(|found| found.clone())
    }

    pub fn exchange(&self, name: &str) -> Result<Arc<Exchange>> {
        self.find_exchange(name).ok_or_else(|| Error::NotFound(self.resource("exchange", name)))
    }

    pub fn declare_exchange(self: &Arc<Self>, spec: ExchangeSpec) -> Result<Completion> {
        if spec.name.is_empty() {
            return Err(Error::DefaultExchange);
        }
        let new = self.new_exchange(self.node.new_id(), spec.clone())?;
        let ((), completion) = self.alter(|alteration| {
            alteration.is_durable = new.is_stored;
            if self.find_exchange(new.name()).is_none() {
                self.check_unreserved("exchange", new.name())?;
                self.node.admit_growth()?;
                if !alteration.refer(true, || Request::Define(vec![new.definition(self)])) {
                    alteration.add_exchange(new);
                }
            }
            Ok(())
        })?;
        // Whichever declaration came first has made it.
        self.find_exchange(&spec.name).map_or(Ok(()), |current| self.check_equivalent(&spec, &current.spec))?;
        Ok(completion)
    }

    fn check_equivalent(&self, received: &ExchangeSpec, current: &ExchangeSpec) -> Result<()> {
        let compare = Comparison { resource: &|| self.resource("exchange", &current.name) };
        compare.field("type", &received.kind, &current.kind)?;
        compare.field("durable", received.durable, current.durable)?;
        compare.field("auto_delete", received.auto_delete, current.auto_delete)?;
        compare.field("internal", received.internal, current.internal)?;
        compare.arguments(&Exchange::DEFINING_ARGUMENTS, &received.arguments, &current.arguments)
    }

    pub fn delete_exchange(self: &Arc<Self>, name: &str, if_unused: bool) -> Result<Completion> {
        if name.is_empty() {
            return Err(Error::DefaultExchange);
        } else if name.starts_with(RESERVED_PREFIX) {
            return Err(Error::SystemExchange(self.resource("exchange", name)));
        }
        let deleted = self.alter(|alteration| {
            match self.find_exchange(name) {
                Some(found) if if_unused && found.route_count() > 0 => {
                    return Err(Error::InUse(self.resource("exchange", name)));
                }
                Some(found) if alteration.refer(true, || Request::Define(vec![Edit::remove(found.id)])) => {}
                Some(found) => alteration.remove_exchanges(vec![found]),
                None => alteration.is_durable = true,
            }
            Ok(())
        });
        Ok(deleted?.1)
    }
}

impl Exchange {
    fn definition(&self, vhost: &Vhost) -> Edit {
        Edit::define(self.id, &Definition::Exchange { vhost: vhost.id, spec: self.spec.clone() })
    }
}

impl Alteration<'_> {
    pub(super) fn add_exchange(&mut self, exchange: Exchange) {
        self.edits.extend(exchange.is_stored.then(|| exchange.definition(self.vhost)));
        self.vhost.govern_exchange(&exchange);
        self.vhost.exchanges.insert(exchange.name().into(), Arc::new(exchange));
    }

    /// Removes these, and the auto-delete exchanges that lose their last binding by it.
    pub(super) fn remove_exchanges(&mut self, mut doomed: Vec<Arc<Exchange>>) {
        while let Some(exchange) = doomed.pop() {
            if self.vhost.exchanges.remove(exchange.name()).is_some() {
                self.edits.extend(exchange.is_stored.then(|| Edit::remove(exchange.id)));
                let routes = exchange.routes().into_iter().chain(self.topology.routes_to(exchange.id));
                doomed.extend(routes.collect::<Vec<_>>().iter().filter_map(|route| self.remove_route(route)));
            }
        }
    }
}
