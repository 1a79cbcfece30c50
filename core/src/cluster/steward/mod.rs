//! The thread that does the cluster's work on this node: it serves parcels, feeds relays, and applies entries.
//!
//! It owns all that it knows, and hears of everything through one queue of events. It never waits for another node.

mod agent;
mod applying;
mod gathering;
mod parcels;
mod peers;
mod reign;
mod serve;

use super::wire::Frame;
use super::{Cluster, Home, Link, NodeId};
use crate::broker::Shared;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::node::Node;
use crate::replica::{GROUPS, GroupId, Incoming, LogEntry, Proposal};
use agent::Agent;
use foldhash::HashMap;
use parcels::Parcel;
use peers::{Contact, Peer};
use reign::Reign;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

const TICK: Millis = 100;
/// The most events that are handled before journals are proposed.
const ROUND: usize = 64;

pub(super) enum Event {
    LinkUp(NodeId, Link),
    LinkDown(NodeId),
    /// With the time at which it arrived.
    Frame(NodeId, Millis, Vec<u8>),
    /// An agent has been dealt something.
    Wake(NodeId, Id),
    /// A journal is no longer empty.
    Journal,
    Lead(GroupId, Box<dyn Fn(Proposal) + Send>),
    HandOver(GroupId),
    Follow(GroupId),
    Apply(GroupId, Vec<LogEntry>, Box<dyn FnOnce(io::Result<()>) + Send>),
    Install(Box<Incoming>, Box<dyn FnOnce(u64) + Send>),
    Stop,
}

pub(crate) struct Steward<'a> {
    broker: &'a Shared,
    node: &'a Arc<Node>,
    cluster: &'a Cluster,
    /// The nodes to which there is a link. This one has a link to itself, so that no work takes a second path.
    peers: HashMap<NodeId, Peer>,
    contact: Contact,
    started_at: Millis,
    /// By group.
    reigns: Vec<Option<Reign>>,
    /// By the node and the id of their relay.
    agents: HashMap<(NodeId, Id), Agent>,
    /// While consumers move in: the agents that are dealt nothing until all have.
    postponed: Option<Vec<(NodeId, Id)>>,
    /// Parcels that wait for the definitions or for the end of a gathering, by sender and group.
    early: BTreeMap<(NodeId, Option<GroupId>), VecDeque<Parcel>>,
}

impl<'a> Steward<'a> {
    pub fn run(broker: &'a Shared) {
        let (node, cluster) = (&broker.node, broker.node.clustered());
        let Some(inbox) = cluster.inbox.lock().take() else { return };
        let (me, events) = (cluster.identity.node, cluster.events.clone());
        let to_itself = Link(Arc::new(move |frame| _ = events.send(Event::Frame(me, 0, frame))));
        let mut steward = Steward {
            broker,
            node,
            cluster,
            peers: HashMap::from_iter([(me, Peer::new(to_itself))]),
            contact: Contact::default(),
            started_at: node.clock.now(),
            reigns: (0..GROUPS).map(|_| None).collect(),
            agents: HashMap::default(),
            postponed: None,
            early: BTreeMap::new(),
        };
        let mut next_tick = 0;
        loop {
            let first = inbox.recv_timeout(Duration::from_millis(Millis::saturating_sub(next_tick, node.clock.now())));
            for event in first.into_iter().chain(inbox.try_iter()).take(ROUND) {
                if let Event::Stop = event {
                    return cluster.outlets().iter().for_each(|outlet| cluster.shut(outlet, node));
                }
                steward.handle(event);
            }
            if next_tick <= node.clock.now() {
                next_tick = node.clock.now() + TICK;
                steward.keep_in_touch();
                steward.tend_groups();
            }
            for group in 0..GROUPS {
                steward.end_gathering(group);
                steward.propose(group);
            }
        }
    }

    fn me(&self) -> NodeId {
        self.cluster.identity.node
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::LinkUp(node, link) => self.link_up(node, link),
            Event::LinkDown(node) => self.link_down(node),
            Event::Frame(from, arrived_at, frame) => {
                if let Err(error) = self.receive(from, arrived_at, &frame) {
                    tracing::error!(node = format!("{from:x}"), %error, "a frame from another node can't be decoded");
                }
            }
            Event::Wake(node, relay) => self.pump((node, relay)),
            Event::Lead(group, propose) => self.lead(group, propose),
            Event::HandOver(group) => self.hand_over(group),
            Event::Follow(group) => self.abdicate(group),
            Event::Apply(group, entries, then) => {
                then(self.apply(group, &entries).inspect_err(|error| self.cluster.fail(error)));
            }
            Event::Install(snapshot, then) => then(self.install(*snapshot)),
            Event::Journal | Event::Stop => {}
        }
    }

    fn receive(&mut self, from: NodeId, arrived_at: Millis, frame: &[u8]) -> postcard::Result<()> {
        match postcard::take_from_bytes(frame)? {
            (Frame::Parcel(envelope), requests) => {
                self.accept(Parcel::open(from, envelope, requests, self.node.clock.now())?)
            }
            (Frame::Reply { group, number, reply }, _) => {
                self.cluster.take_reply(group.map_or(Home::Node(from), Home::Group), number, reply, self.node);
            }
            (Frame::Deliveries(deliveries), _) => {
                if let Some(relay) = self.cluster.relays.get(&deliveries.relay).map(|relay| relay.clone()) {
                    relay.receive(deliveries);
                }
            }
            (Frame::Room { relay, attachment, bytes }, _) => self.make_room((from, relay), attachment, bytes),
            (Frame::Pulse(pulse), _) => self.hear(from, arrived_at, pulse),
            (Frame::Resumed { group, reign }, _) => self.note_resumed(group, reign, from),
        }
        Ok(())
    }

    fn send(&self, to: NodeId, frame: &Frame) {
        self.peers.get(&to).inspect(|peer| peer.link.send(crate::encoding::to_bytes(frame)));
    }
}
