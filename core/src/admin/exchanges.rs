//! Views of exchanges and bindings. Each node counts what it has routed itself, and a view has the sum.

use super::meters::Meter;
use super::survey::Question;
use crate::catalog::Id;
use crate::routing::{Exchange, Route};
use crate::vhost::Vhost;
use crate::{Binding, Broker, Destination, Error, ExchangeSpec, Policy, Rates, Reading, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Debug)]
pub struct ExchangeView {
    pub id: u64,
    /// Its ids on the nodes where it has had messages. A built-in exchange has another on each.
    pub aliases: Vec<u64>,
    pub spec: ExchangeSpec,
    pub policy: Option<Policy>,
    pub alternate: Option<Arc<str>>,
    pub binding_count: usize,
    /// Messages published straight to it, and how many of them reached a queue.
    pub received: u64,
    pub routed: u64,
    /// Of those two.
    pub rates: Rates,
}

#[derive(Clone, Debug)]
pub struct BindingView {
    pub binding: Binding,
    /// Messages that it carried. One that several bindings lead to the same queue counts for the first.
    pub carried: u64,
}

/// What has passed through an exchange on one node.
#[derive(Serialize, Deserialize)]
pub(super) struct Throughput {
    name: String,
    id: Id,
    reading: Reading,
    rates: Rates,
}

impl Broker {
    pub fn exchanges(&self, vhost: &str) -> Result<Vec<ExchangeView>> {
        Ok(self.shared().vhost(vhost)?.view_exchanges(None))
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Result<ExchangeView> {
        let vhost = self.shared().vhost(vhost)?;
        vhost.view_exchanges(Some(name)).pop().ok_or_else(|| Error::NotFound(vhost.resource("exchange", name)))
    }

    /// Without those that the default exchange implies.
    pub fn bindings(&self, vhost: &str) -> Result<Vec<BindingView>> {
        let (vhost, mut elsewhere) = (self.shared().vhost(vhost)?, HashMap::<Id, u64>::default());
        for (route, count) in vhost.node.survey::<Vec<(Id, u64)>>(&Question::Carried(vhost.id)).flatten() {
            *elsewhere.entry(route).or_default() += count;
        }
        Ok(Vec::from_iter(in_order(vhost.routes()).map(|route| BindingView {
            binding: route.to_binding(),
            carried: route.carried.load(Relaxed) + elsewhere.get(&route.id).unwrap_or(&0),
        })))
    }

    pub fn bindings_from(&self, vhost: &str, exchange: &str) -> Result<Vec<Binding>> {
        let routes = self.shared().vhost(vhost)?.exchange(exchange)?.routes();
        Ok(in_order(routes).map(|route| route.to_binding()).collect())
    }

    pub fn bindings_to(&self, vhost: &str, destination: &Destination) -> Result<Vec<Binding>> {
        let vhost = self.shared().vhost(vhost)?;
        Ok(in_order(vhost.routes_to(vhost.target(destination, None)?.id())).map(|route| route.to_binding()).collect())
    }
}

fn in_order(mut routes: Vec<Arc<Route>>) -> impl Iterator<Item = Arc<Route>> {
    routes.sort_by_key(|route| route.id);
    routes.dedup_by_key(|route| route.id);
    routes.into_iter()
}

impl Vhost {
    fn chosen_exchanges(&self, name: Option<&str>) -> Vec<Arc<Exchange>> {
        name.map_or_else(|| self.exchanges(), |name| self.find_exchange(name).into_iter().collect())
    }

    /// Of all that have had messages here, or of the one of this name.
    pub(super) fn throughputs(&self, name: Option<&str>) -> Vec<Throughput> {
        let baseline = self.node.desk.meters.watch();
        Vec::from_iter(self.chosen_exchanges(name).iter().filter_map(|exchange| {
            let reading = Some(Reading::from(&**exchange)).filter(|[received, ..]| *received > 0)?;
            let rates = baseline.rates(Meter::Exchange(exchange.id), reading);
            Some(Throughput { name: exchange.name().into(), id: exchange.id, reading, rates })
        }))
    }

    pub(super) fn carried(&self) -> Vec<(Id, u64)> {
        let counts = in_order(self.routes()).map(|route| (route.id, route.carried.load(Relaxed)));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    fn view_exchanges(&self, name: Option<&str>) -> Vec<ExchangeView> {
        let mut views: Vec<_> = self.chosen_exchanges(name).iter().map(|exchange| self.view(exchange)).collect();
        views.sort_unstable_by(|a, b| a.spec.name.cmp(&b.spec.name));
        let others = self.node.survey::<Vec<_>>(&Question::Exchanges(self.id, name.map(Into::into)));
        for Throughput { name, id, reading, rates } in self.throughputs(name).into_iter().chain(others.flatten()) {
            let Ok(place) = views.binary_search_by(|view| view.spec.name.cmp(&name)) else { continue };
            let view = &mut views[place];
            view.aliases.push(id);
            (view.received, view.routed) = (view.received + reading[0], view.routed + reading[1]);
            view.rates = std::array::from_fn(|index| view.rates[index] + rates[index]);
        }
        views
    }

    fn view(&self, exchange: &Exchange) -> ExchangeView {
        ExchangeView {
            id: exchange.id,
            aliases: Vec::new(),
            spec: exchange.spec.clone(),
            policy: self.policy_of_exchange(exchange).map(|active| active.policy.clone()),
            alternate: exchange.alternate.read().clone(),
            binding_count: exchange.route_count(),
            received: 0,
            routed: 0,
            rates: Rates::default(),
        }
    }
}
