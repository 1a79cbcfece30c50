//! Changes to the list of members. Each group's leader then brings its own members in line with it.

use crate::link::Hello;
use crate::mesh::Mesh;
use crate::status::name_of;
use crate::{Error, TICK};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use trivium_core::cluster::{NodeId, Seat};
use trivium_core::replica::GROUPS;

/// How long a removal is waited for. It goes on by itself after that.
const REMOVAL_TIME: Duration = Duration::from_secs(20);

impl Mesh {
    async fn seat(&self, seats: Vec<(NodeId, Seat)>) -> Result<(), Error> {
        let member = self.member.clone();
        Ok(tokio::task::spawn_blocking(move || member.seat(seats)).await.map_err(io::Error::other)??)
    }

    fn members(&self) -> Vec<(NodeId, String)> {
        self.member
            .roster()
            .into_iter()
            .filter(|(_, seat)| !seat.is_former)
            .map(|(node, seat)| (node, seat.address))
            .collect()
    }

    /// Gives `node` the address, and retires the member that had it.
    async fn admit(&self, address: &str, node: NodeId) -> Result<(), Error> {
        let seat = |is_former| Seat { address: address.into(), is_former };
        let earlier = self.members().into_iter().filter(|(other, at)| *other != node && at == address);
        self.seat(earlier.map(|(other, _)| (other, seat(true))).chain([(node, seat(false))]).collect()).await
    }

    /// An empty node at a member's address is that member after the loss of its disk. It joins as a new one.
    pub async fn replace(&self, address: &str, newcomer: &Hello) {
        let is_lost = |(node, at): &(NodeId, String)| at == address && *node != newcomer.node && !self.is_linked(*node);
        if !newcomer.holds_data
            && self.members().iter().any(is_lost)
            && self.admit(address, newcomer.node).await.is_ok()
        {
            tracing::warn!(address, node = newcomer.name(), "a node has lost its data, and joins again as a new one");
        }
    }

    pub async fn add(&self, address: String) -> Result<(), Error> {
        let refuse = |why: &dyn std::fmt::Display| Error::Refused(format!("{address} can't be added: {why}"));
        let (hello, _) = self.endpoint.dial(&address, self.hello()).await.map_err(|why| refuse(&why))?;
        match self.member.roster().get(&hello.node) {
            Some(seat) if seat.is_former => Err(refuse(&"it was removed. Start it with an empty data directory")),
            None if hello.holds_data => Err(refuse(&"it holds a single node's data")),
            // A member that has moved gets its new address. A copy of one that runs has failed the handshake.
            _ => self.admit(&address, hello.node).await,
        }
    }

    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let (found, rest): (Vec<_>, Vec<_>) =
            self.members().into_iter().partition(|(node, address)| address == name || name_of(*node) == name);
        let Some((node, address)) = found.into_iter().next() else {
            return Err(Error::Refused(format!("no member has the address or the id '{name}'")));
        };
        if rest.iter().filter(|(other, _)| self.is_linked(*other)).count() * 2 <= rest.len() {
            return Err(Error::Refused(format!("without {address}, no majority of the members would be running")));
        }
        self.seat(vec![(node, Seat { address: address.clone(), is_former: true })]).await?;
        let released = async {
            while !self.is_released(node) {
                sleep(TICK).await;
            }
        };
        let slow = format!("{address} is being removed, but some groups still need it. Keep it running until it stops");
        timeout(REMOVAL_TIME, released).await.map_err(|_| Error::Refused(slow))
    }

    /// Whether the leader of every group says that the node is not in it.
    fn is_released(&self, node: NodeId) -> bool {
        (0..GROUPS).all(|group| {
            self.leader_report(group).is_some_and(|(leader, report)| leader != node && report.is_rid_of(node))
        })
    }

    pub fn is_in_a_group(&self, node: NodeId) -> bool {
        (0..GROUPS).any(|group| self.metrics(group).membership_config.get_node(&node).is_some())
    }

    /// A node that is removed stays for as long as groups need it, unless they have gone on without it.
    pub fn leave_if_released(&self) {
        let is_removed =
            self.is_dismissed.load(Relaxed) || self.member.roster().get(&self.me).is_some_and(|seat| seat.is_former);
        if is_removed && (self.is_released(self.me) || self.member.is_cut_off()) {
            self.has_left.store(true, Relaxed);
        }
    }
}
