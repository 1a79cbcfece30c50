//! When a node has all the retained messages that a new subscription must start with.

use super::wire::{Reply, Request};
use super::{Cluster, Home};
use crate::node::Node;
use crate::replica::RETAINED;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

/// A stretch of time. A batch holds the one in which it routed a retained message, until its parcels are posted.
#[derive(Default)]
pub(crate) struct Epoch(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for Epoch {
    fn drop(&mut self) {
        self.0.get_mut().take().into_iter().for_each(|then| then());
    }
}

impl Cluster {
    pub fn epoch(&self) -> Arc<Epoch> {
        self.epoch.lock().clone()
    }

    /// Runs `then` once no batch holds this epoch or an earlier one.
    fn after_epoch(&self, then: impl FnOnce() + Send + 'static) {
        let next = Arc::<Epoch>::default();
        let ended = std::mem::replace(&mut *self.epoch.lock(), next.clone());
        *ended.0.lock() = Some(Box::new(move || {
            then();
            drop(next);
        }));
    }

    /// Has this node vouch for all that is committed. What a node's clients retained is forgotten when it goes.
    pub(super) fn adopt_retained(&self, node: &Node) {
        self.post(Home::Group(RETAINED), Vec::new(), None, node);
    }

    /// Gives `then` the index by which all that this node's clients have retained so far is committed.
    pub(super) fn find_last_retained(&self, node: &Arc<Node>, then: impl FnOnce(u64) + Send + 'static) {
        let node = node.clone();
        self.after_epoch(move || {
            let (cluster, home) = (node.clustered(), Home::Group(RETAINED));
            let is_idle = cluster.outlet(home).is_none_or(|outlet| outlet.is_idle());
            let known = cluster.last_retained.load(SeqCst);
            if is_idle {
                return then(known);
            }
            let then = move |reply: Option<Reply>| then(reply.map_or(known, |reply| reply.index));
            cluster.post(home, Vec::new(), Some(Box::new(then)), &node);
        });
    }

    /// Returns once this node has all that was retained so far, through any node. A node that does not answer in
    /// time is passed over, and one that is cut off has what it has.
    pub fn await_retained(&self, node: &Arc<Node>) {
        let replies = self.ask_all(|| Some(Request::LastRetained), node);
        // This comes second, since this node stands in for any that has gone meanwhile.
        let (sender, own) = mpsc::sync_channel(1);
        self.find_last_retained(node, move |index| _ = sender.send(index));
        let own = own.try_recv().or_else(|_| self.block(|| own.recv_timeout(super::PATIENCE))).unwrap_or(0);
        if !self.is_cut_off() {
            self.await_index(&self.retained, replies.iter().map(|(_, reply)| reply.index).fold(own, u64::max)).ok();
        }
    }
}
