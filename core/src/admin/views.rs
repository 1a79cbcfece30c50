//! The broker's parts as they are right now. Each is locked only while it is copied.

use crate::client::Presence;
use crate::clock::Millis;
use crate::queue::Queue;
use crate::routing::{Exchange, Route};
use crate::session::{Entrance, TrafficCounts};
use crate::vhost::Vhost;
use crate::{
    AckMode, Binding, Broker, ChannelFacts, Counters, Destination, Eviction, ExchangeSpec, Policy, QueueSpec, Result,
    Table,
};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Debug)]
pub struct QueueView {
    /// Never used twice, so counters under one id never go back.
    pub id: u64,
    pub spec: QueueSpec,
    pub is_quorum: bool,
    pub policy: Option<Policy>,
    /// The connection that an exclusive queue belongs to.
    pub owner: Option<u64>,
    pub created_by: Option<Arc<str>>,
    pub ready: u64,
    pub ready_bytes: u64,
    pub unsettled: u64,
    /// Dead letters and delayed messages that wait for room in it.
    pub waiting: u64,
    pub memory: usize,
    pub counters: Counters,
    pub consumers: Vec<ConsumerView>,
}

#[derive(Clone, Debug)]
pub struct ConsumerView {
    pub connection: u64,
    pub channel: u16,
    pub name: String,
    pub ack: AckMode,
    pub prefetch: u32,
    pub priority: i32,
    pub exclusive: bool,
    pub is_active: bool,
    /// Milliseconds that a delivery may stay unsettled, or zero for any time.
    pub timeout: u64,
    pub unsettled: u32,
}

#[derive(Clone, Debug)]
pub struct ExchangeView {
    pub id: u64,
    pub spec: ExchangeSpec,
    pub policy: Option<Policy>,
    pub alternate: Option<Arc<str>>,
    pub binding_count: usize,
    /// Messages published straight to it, and how many of them reached a queue.
    pub received: u64,
    pub routed: u64,
}

#[derive(Clone, Debug)]
pub struct BindingView {
    pub id: u64,
    pub binding: Binding,
    /// Messages that it carried. One that several bindings lead to the same queue counts for the first.
    pub carried: u64,
}

#[derive(Clone, Debug)]
pub struct ConnectionView {
    pub id: u64,
    pub vhost: Arc<str>,
    pub user: Arc<str>,
    pub client_id: Option<Arc<str>>,
    pub address: SocketAddr,
    pub entrance: Arc<Entrance>,
    pub connected_at: Millis,
    pub is_blocked: bool,
    /// Of its protocol: the major and minor numbers and the revision.
    pub version: [u8; 3],
    pub client_properties: Table<'static>,
    pub traffic: TrafficCounts,
    /// The ids of the last few exchanges that it published to.
    pub exchanges: Vec<u64>,
    pub channels: Vec<ChannelView>,
}

#[derive(Clone, Copy, Debug)]
pub struct ChannelView {
    pub facts: ChannelFacts,
    pub unsettled: u32,
    pub unconfirmed: u32,
    /// Publishes in open transactions.
    pub uncommitted: u32,
    pub traffic: TrafficCounts,
}

impl Broker {
    pub fn queues(&self, vhost: &str) -> Result<Vec<QueueView>> {
        Ok(self
            .shared()
            .vhost(vhost)?
            .queues()
            .iter()
            .filter(|queue| !queue.is_deleted())
            .map(|queue| view_queue(queue))
            .collect())
    }

    pub fn queue(&self, vhost: &str, name: &str) -> Result<QueueView> {
        Ok(view_queue(&*self.shared().vhost(vhost)?.queue_for(name, None)?))
    }

    pub fn exchanges(&self, vhost: &str) -> Result<Vec<ExchangeView>> {
        let vhost = self.shared().vhost(vhost)?;
        Ok(vhost.exchanges().iter().map(|exchange| view_exchange(&vhost, exchange)).collect())
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Result<ExchangeView> {
        let vhost = self.shared().vhost(vhost)?;
        Ok(view_exchange(&vhost, &*vhost.exchange(name)?))
    }

    /// Without those that the default exchange implies.
    pub fn bindings(&self, vhost: &str) -> Result<Vec<BindingView>> {
        Ok(view_routes(self.shared().vhost(vhost)?.routes()))
    }

    pub fn bindings_from(&self, vhost: &str, exchange: &str) -> Result<Vec<BindingView>> {
        Ok(view_routes(self.shared().vhost(vhost)?.exchange(exchange)?.routes()))
    }

    pub fn bindings_to(&self, vhost: &str, destination: &Destination) -> Result<Vec<BindingView>> {
        let vhost = self.shared().vhost(vhost)?;
        Ok(view_routes(vhost.routes_to(vhost.target(destination, None)?.id())))
    }

    pub fn connection_count(&self) -> usize {
        self.shared().node.connections.len()
    }

    pub fn connections(&self) -> Vec<ConnectionView> {
        let is_short = self.shortage().is_some();
        self.shared()
            .node
            .connections_where(|_| true)
            .iter()
            .map(|presence| view_connection(presence, is_short))
            .collect()
    }

    pub fn connection(&self, id: u64) -> Option<ConnectionView> {
        self.shared().node.connections.get(&id).map(|presence| view_connection(&presence, self.shortage().is_some()))
    }

    /// Returns whether it was open.
    pub fn close_connection(&self, id: u64, reason: &str) -> bool {
        self.shared()
            .node
            .connections
            .get(&id)
            .map(|presence| presence.evict(Eviction::ByOperator(reason.into())))
            .is_some()
    }
}

fn view_queue(queue: &Queue) -> QueueView {
    let spec = QueueSpec { arguments: queue.arguments(), ..queue.spec.clone() };
    let may_refuse = queue.read(|state| state.rules().has_length_limit());
    let room = may_refuse.then(|| queue.find_waiting_room()).flatten();
    let waiting = room.map_or(0, |room| room.read(|state| state.outgoing_count()));
    let policy = queue.vhost.policy_of_queue(queue).map(|active| active.policy.clone());
    queue.read(|state| QueueView {
        id: queue.id,
        spec,
        is_quorum: queue.nature.stores_all,
        policy,
        owner: queue.owner(),
        created_by: queue.creator.as_ref().map(|account| account.name.clone()),
        ready: state.ready_count(),
        ready_bytes: state.ready_bytes(),
        unsettled: state.unsettled_count(),
        waiting,
        memory: size_of::<Queue>() + state.resident(),
        counters: state.counters,
        consumers: Vec::from_iter(state.subscribers().map(|(origin, terms, is_active, unsettled)| ConsumerView {
            connection: origin.connection,
            channel: origin.channel,
            name: origin.name.to_string(),
            ack: if terms.is_acked_by_relay { AckMode::Auto } else { terms.ack },
            prefetch: terms.prefetch,
            priority: terms.priority,
            exclusive: terms.exclusive,
            is_active,
            timeout: terms.timeout,
            unsettled,
        })),
    })
}

fn view_exchange(vhost: &Vhost, exchange: &Exchange) -> ExchangeView {
    ExchangeView {
        id: exchange.id,
        spec: exchange.spec.clone(),
        policy: vhost.policy_of_exchange(exchange).map(|active| active.policy.clone()),
        alternate: exchange.alternate.read().clone(),
        binding_count: exchange.route_count(),
        received: exchange.received.load(Relaxed),
        routed: exchange.routed.load(Relaxed),
    }
}

fn view_routes(mut routes: Vec<Arc<Route>>) -> Vec<BindingView> {
    routes.sort_by_key(|route| route.id);
    routes.dedup_by_key(|route| route.id);
    routes
        .iter()
        .map(|route| BindingView { id: route.id, binding: route.to_binding(), carried: route.carried.load(Relaxed) })
        .collect()
}

fn view_connection(presence: &Presence, is_short: bool) -> ConnectionView {
    let details = presence.details.lock();
    let channels: Vec<_> = details.channels.iter().map(|inbox| inbox.view()).collect();
    ConnectionView {
        id: presence.id,
        vhost: presence.principal.vhost.clone(),
        user: presence.principal.account.name.clone(),
        client_id: presence.principal.client_id.get().cloned(),
        address: presence.address,
        entrance: presence.entrance.clone(),
        connected_at: presence.connected_at,
        is_blocked: is_short && presence.is_held.load(Relaxed),
        version: presence.version.each_ref().map(|number| number.load(Relaxed)),
        client_properties: details.rare.as_ref().map(|rare| rare.client_properties.clone()).unwrap_or_default(),
        traffic: details.traffic(),
        exchanges: details.rare.as_ref().map(|rare| rare.exchanges.to_vec()).unwrap_or_default(),
        channels,
    }
}
