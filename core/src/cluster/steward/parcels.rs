//! When a parcel is carried out, and when it is answered.

use super::Steward;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::cluster::wire::{Answer, Envelope, Frame, RESUMPTION, Reply, Request};
use crate::cluster::{Link, NodeId};
use crate::encoding;
use crate::replica::{GroupId, HasEntries, Laden, Machine, Op, Taken};
use std::sync::Arc;
use std::task::{Wake, Waker};

pub(super) struct Parcel {
    from: NodeId,
    envelope: Envelope,
    requests: Vec<Request>,
    opened_at: Millis,
}

impl Parcel {
    pub fn open(from: NodeId, envelope: Envelope, requests: &[u8], opened_at: Millis) -> postcard::Result<Parcel> {
        Ok(Parcel { from, envelope, requests: postcard::from_bytes::<Laden<_>>(requests)?.unpack(), opened_at })
    }
}

/// The reply to a parcel. It is sent when it is dropped, so whatever it waits for simply holds on to it.
pub(super) struct Owed {
    pub from: NodeId,
    pub envelope: Envelope,
    pub reply: Reply,
    /// A queue whose adapter's state is the answer, as of the parcel's commit.
    pub state_of: Option<Id>,
    /// The one by which the parcel came. On a later one, its number may be another parcel's.
    link: Link,
    /// A group's reply is not until its parcel is committed.
    is_due: bool,
}

impl Drop for Owed {
    fn drop(&mut self) {
        if self.is_due {
            let (group, number) = (self.envelope.group.map(|(group, _)| group), self.envelope.number);
            self.link.send(encoding::to_bytes(&Frame::Reply { group, number, reply: std::mem::take(&mut self.reply) }));
        }
    }
}

impl Owed {
    /// Completes the reply to a parcel that `machine` has just applied.
    pub fn applied(mut self, machine: &Machine) -> Owed {
        if let Some(queue) = self.state_of {
            let state = machine.queues.get(&queue).map(|replica| replica.state.clone());
            self.reply.answer = Answer::State(state.into_iter().flatten().collect());
        }
        (self.reply.index, self.is_due) = (machine.head.index(), true);
        self
    }
}

impl Wake for Owed {
    fn wake(self: Arc<Self>) {}
}

impl Steward<'_> {
    pub(super) fn accept(&mut self, parcel: Parcel) {
        let lane = (parcel.from, parcel.envelope.group.map(|(group, _)| group));
        let Envelope { group, number, .. } = parcel.envelope;
        let is_gathering = |(group, since)| {
            self.reign(group).is_some_and(|reign| reign.announced() == Some(since) && reign.gathering.is_some())
        };
        if number != RESUMPTION && group.is_some_and(is_gathering)
            || self.early.contains_key(&lane)
            || self.is_ahead(&parcel)
        {
            self.early.entry(lane).or_default().push_back(parcel);
        } else {
            self.carry_out(parcel);
        }
    }

    fn is_ahead(&self, parcel: &Parcel) -> bool {
        parcel.envelope.definitions > self.cluster.definitions.get()
    }

    /// Since when it has known of definitions that it still lacks.
    pub(super) fn behind_since(&self) -> Option<Millis> {
        let first = self.early.values().filter_map(|lane| lane.front());
        first.filter(|parcel| self.is_ahead(parcel)).map(|parcel| parcel.opened_at).min()
    }

    pub(super) fn has_early_resumption(&self, group: GroupId) -> bool {
        let mut parcels = self.early.iter().filter(|((_, of), _)| *of == Some(group)).flat_map(|(_, lane)| lane);
        parcels.any(|parcel| parcel.envelope.number == RESUMPTION && self.is_ahead(parcel))
    }

    pub(super) fn take_early_parcels(&mut self) {
        std::mem::take(&mut self.early).into_values().flatten().for_each(|parcel| self.accept(parcel));
    }

    fn carry_out(&mut self, Parcel { from, envelope, mut requests, .. }: Parcel) {
        let Some(link) = self.peers.get(&from).map(|peer| peer.link.clone()) else { return };
        let owed =
            Owed { from, envelope, reply: Reply::default(), state_of: None, link, is_due: envelope.group.is_none() };
        match envelope.group {
            Some((group, reign)) if self.reign(group).and_then(|own| own.announced()) == Some(reign) => {
                match requests.pop_if(|_| envelope.number == RESUMPTION) {
                    Some(Request::Resume(consumers)) => self.resume(group, from, consumers),
                    _ => self.carry_out_in(group, requests, owed),
                }
            }
            // Its sender will hear of the new reign, and send it there.
            Some(_) => {}
            None => self.carry_out_here(requests, owed),
        }
    }

    fn carry_out_here(&mut self, requests: Vec<Request>, owed: Owed) {
        let mut owed = Some(owed);
        for request in requests {
            owed = owed.and_then(|owed| self.serve_node(request, owed));
        }
        owed.into_iter().for_each(|owed| self.pay(owed));
    }

    /// A backlog that outruns the disk holds its publishers back, wherever they are.
    pub(super) fn pay(&self, owed: Owed) {
        if self.node.log.is_congested() {
            self.node.log.sync_to(self.node.log.end(), &Waker::from(Arc::new(owed)));
        }
    }

    fn carry_out_in(&mut self, group: GroupId, requests: Vec<Request>, mut owed: Owed) {
        let Envelope { run, number, .. } = owed.envelope;
        let known = self.reign(group).and_then(|reign| reign.taken.get(&owed.from).copied());
        let mut taken = known.filter(|taken| taken.run == run).unwrap_or(Taken { run, ..Taken::default() });
        for mut request in requests {
            if number > taken.last || !request.counts_once() {
                self.serve(request, &mut owed);
            } else if number <= taken.last_refused {
                // Which of them it was is not recorded, and a message that is wrongly refused is only sent again.
                request.for_each_entry(&mut |entry| owed.reply.refused.push(entry.sequence));
            }
        }
        taken.last = taken.last.max(number);
        if !owed.reply.refused.is_empty() {
            taken.last_refused = taken.last_refused.max(number);
        }
        self.cluster.journal(group, Op::Took(owed.from, taken));
        if let Some(reign) = self.reign(group) {
            reign.taken.insert(owed.from, taken);
            reign.owed.push(owed);
        }
    }
}
