//! Views of connections and their channels.

use super::meters::{Baseline, Meter};
use super::survey::Question;
use crate::catalog::Id;
use crate::client::Presence;
use crate::clock::Millis;
use crate::cluster::NodeId;
use crate::node::Node;
use crate::session::{Entrance, TrafficCounts};
use crate::{Broker, ChannelFacts, Eviction, Rates, Table};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionView {
    pub id: u64,
    pub node: NodeId,
    pub vhost: Arc<str>,
    pub user: Arc<str>,
    pub client_id: Option<Arc<str>>,
    pub address: SocketAddr,
    pub entrance: EntranceView,
    pub connected_at: Millis,
    pub is_blocked: bool,
    /// Of its protocol: the major and minor numbers and the revision.
    pub version: [u8; 3],
    pub client_properties: Table<'static>,
    pub traffic: TrafficCounts,
    pub rates: Rates,
    /// The ids that the last few exchanges to which it published have on its node.
    pub exchanges: Vec<u64>,
    pub channels: Vec<ChannelView>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChannelView {
    pub facts: ChannelFacts,
    pub unsettled: u32,
    pub unconfirmed: u32,
    /// Publishes in open transactions.
    pub uncommitted: u32,
    pub traffic: TrafficCounts,
    pub rates: Rates,
}

/// What names an [`Entrance`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EntranceView {
    pub name: Cow<'static, str>,
    pub protocol: Cow<'static, str>,
    pub address: Option<SocketAddr>,
    pub is_tls: bool,
}

impl From<&Entrance> for EntranceView {
    fn from(&Entrance { name, protocol, address, is_tls, .. }: &Entrance) -> EntranceView {
        EntranceView { name: name.into(), protocol: protocol.into(), address, is_tls }
    }
}

impl Broker {
    pub fn connections(&self) -> Vec<ConnectionView> {
        let node = &self.shared().node;
        let others = node.survey::<Vec<_>>(&Question::Connections(None));
        let mut views = node.view_connections(None);
        views.extend(others.flatten());
        views
    }

    /// Those of these that are open. No id may come twice.
    pub fn connections_among(&self, ids: Vec<u64>) -> Vec<ConnectionView> {
        let (node, count) = (&self.shared().node, ids.len());
        let mut views = node.view_connections(Some(&ids));
        if views.len() < count {
            let others = node.survey::<Vec<_>>(&Question::Connections(Some(ids)));
            views.extend(others.flatten().take(count - views.len()));
        }
        views
    }

    pub fn close_connections(&self, mut ids: Vec<u64>, reason: &str) {
        let node = &self.shared().node;
        let own: Vec<_> = ids.extract_if(.., |id| node.connections.contains_key(id)).collect();
        node.close_connections(&own, reason);
        if !ids.is_empty() {
            node.survey::<()>(&Question::Close(ids, reason.into())).for_each(drop);
        }
    }
}

impl Node {
    fn presences(&self, ids: &[Id]) -> Vec<Arc<Presence>> {
        ids.iter().filter_map(|id| self.connections.get(id).map(|presence| presence.clone())).collect()
    }

    pub(super) fn close_connections(&self, ids: &[Id], reason: &str) {
        self.presences(ids).iter().for_each(|presence| presence.evict(Eviction::ByOperator(reason.into())));
    }

    /// All that are here, or those with these ids.
    pub(super) fn view_connections(&self, ids: Option<&[Id]>) -> Vec<ConnectionView> {
        let (is_short, baseline) = (self.shortage().is_some(), self.desk.meters.watch());
        let presences = ids.map_or_else(|| self.connections_where(|_| true), |ids| self.presences(ids));
        presences.iter().map(|presence| self.view_connection(presence, is_short, &baseline)).collect()
    }

    fn view_connection(&self, presence: &Presence, is_short: bool, baseline: &Baseline) -> ConnectionView {
        let details = presence.details.lock();
        let channels = details.channels.iter().map(|inbox| inbox.view()).map(|view| ChannelView {
            rates: baseline.rates(Meter::Channel(presence.id, view.facts.number), view.traffic),
            ..view
        });
        let traffic = details.traffic();
        ConnectionView {
            id: presence.id,
            node: self.id(),
            vhost: presence.principal.vhost.clone(),
            user: presence.principal.account.name.clone(),
            client_id: presence.principal.client_id.get().cloned(),
            address: presence.address,
            entrance: (&*presence.entrance).into(),
            connected_at: presence.connected_at,
            is_blocked: is_short && presence.is_held.load(Relaxed),
            version: presence.version.each_ref().map(|number| number.load(Relaxed)),
            client_properties: details.rare.as_ref().map(|rare| rare.client_properties.clone()).unwrap_or_default(),
            traffic,
            rates: baseline.rates(Meter::Connection(presence.id), traffic),
            exchanges: details.rare.as_ref().map(|rare| rare.exchanges.to_vec()).unwrap_or_default(),
            channels: channels.collect(),
        }
    }
}
