//! Requests whose answer is waited for. Declaring, binding and subscribing work this way; messages never do.
//!
//! The wait blocks its thread, which the runtime is told of first, so that other connections go on.

use super::outlet::Then;
use super::wire::{Answer, Notice, Reply, Request};
use super::{Cluster, Home, NodeId};
use crate::catalog::{Edit, Id};
use crate::node::Node;
use crate::replica::DEFINITIONS;
use crate::{Error, Result};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// How long a home that is in reach may take. One that is not fails sooner.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// How long a live node may take to learn of a change, before it is left to catch up by itself.
const SPREADING: Duration = Duration::from_secs(5);

/// An index that can be waited for.
pub(super) struct Progress {
    index: AtomicU64,
    lock: Mutex<()>,
    moved: Condvar,
}

impl Progress {
    pub fn new(index: u64) -> Progress {
        Progress { index: index.into(), lock: Mutex::default(), moved: Condvar::new() }
    }

    pub fn get(&self) -> u64 {
        self.index.load(SeqCst)
    }

    pub fn set(&self, index: u64) {
        let _no_wake_is_missed = self.lock.lock();
        self.index.store(index, SeqCst);
        self.moved.notify_all();
    }
}

impl Cluster {
    pub fn block<R>(&self, wait: impl FnOnce() -> R) -> R {
        let (mut wait, mut result) = (Some(wait), None);
        (self.block)(&mut || result = wait.take().map(|wait| wait()));
        result.expect("the hook runs what it is given")
    }

    pub(super) fn await_index(&self, progress: &Progress, index: u64) -> Result<()> {
        if progress.get() < index {
            let is_behind = |_: &mut ()| progress.get() < index;
            self.block(|| progress.moved.wait_while_for(&mut progress.lock.lock(), is_behind, SPREADING));
        }
        if progress.get() < index { Err(Error::NoMajority) } else { Ok(()) }
    }

    fn exchange(&self, home: Home, requests: Vec<Request>, node: &Node) -> Result<Reply> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let reply = match self.post(home, requests, Some(Box::new(move |reply| _ = sender.send(reply))), node) {
            true => self.block(|| receiver.recv_timeout(PATIENCE)).map_err(|_| Error::NoMajority)?,
            false => None,
        };
        match home {
            Home::Group(_) => reply.ok_or(Error::NoMajority),
            Home::Node(_) => Ok(reply.unwrap_or(Reply { answer: Answer::Gone, ..Reply::default() })),
        }
    }

    pub fn call(&self, home: Home, request: Request, node: &Node) -> Result<Answer> {
        self.exchange(home, vec![request], node).map(|reply| reply.answer)
    }

    /// Asks every other live node. One that goes meanwhile, or takes too long, gives no answer.
    pub fn ask_all(&self, request: impl Fn() -> Option<Request>, node: &Node) -> Vec<(NodeId, Reply)> {
        let (sender, receiver) = mpsc::channel();
        for other in self.live_nodes() {
            let sender = sender.clone();
            let then: Then = Box::new(move |reply| reply.into_iter().for_each(|reply| _ = sender.send((other, reply))));
            self.post(Home::Node(other), request().into_iter().collect(), Some(then), node);
        }
        drop(sender);
        let deadline = Instant::now() + SPREADING;
        let next = || receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        self.block(|| std::iter::from_fn(next).collect())
    }

    fn commit(&self, requests: Vec<Request>, node: &Node) -> Result<()> {
        self.await_index(&self.definitions, self.exchange(Home::Group(DEFINITIONS), requests, node)?.index)
    }

    /// Returns once this node has enacted all definitions that were committed before the call.
    pub fn catch_up(&self, node: &Node) -> Result<()> {
        self.commit(Vec::new(), node)
    }

    /// Returns once the definitions' group has committed the request, and this node has enacted it.
    pub fn agree(&self, request: Request, node: &Node) -> Result<()> {
        self.commit(vec![request], node)?;
        if self.has_follow_up.swap(false, SeqCst) { self.catch_up(node) } else { Ok(()) }
    }

    /// The same, and every live node has enacted them too.
    pub fn define(&self, edits: Vec<Edit>, node: &Node) -> Result<()> {
        self.agree(Request::Define(edits), node)?;
        self.spread(node);
        Ok(())
    }

    /// Returns once every live node routes as this one does.
    pub fn spread(&self, node: &Node) {
        let changes = self.changes.load(SeqCst);
        if changes > self.changes_spread.load(SeqCst) {
            // A parcel waits its turn behind notices, and for the definitions.
            let asked = [self.live_nodes(), vec![self.identity.node]].concat();
            self.ask_all(|| Some(Request::Spread(asked.clone())), node);
            self.changes_spread.fetch_max(changes, SeqCst);
        }
    }

    /// The same without blocking: every node but `skipped` has heard when `guard` is dropped.
    pub(super) fn spread_before(&self, guard: impl Send + Sync + 'static, skipped: &[NodeId], node: &Node) {
        let guard = Arc::new(guard);
        for other in self.live_nodes().into_iter().filter(|other| !skipped.contains(other)) {
            let guard = guard.clone();
            self.post(Home::Node(other), Vec::new(), Some(Box::new(move |_| drop(guard))), node);
        }
    }

    /// Tells every live node of a change to a queue that is here. The vhost's topology must be locked.
    pub fn announce(&self, notice: Notice, node: &Node) {
        for other in self.live_nodes() {
            self.post(Home::Node(other), vec![Request::Notice(notice.clone())], None, node);
        }
        self.changes.fetch_add(1, SeqCst);
    }

    /// Has a definition removed, and does not wait for it.
    pub fn undefine_soon(&self, id: Id, node: &Node) {
        self.post(Home::Group(DEFINITIONS), vec![Request::Define(vec![Edit::remove(id)])], None, node);
    }

    pub fn report_unused(&self, vhost: Id, exchange: &str, node: &Node) {
        self.post(Home::Group(DEFINITIONS), vec![Request::DropUnused(vhost, exchange.into())], None, node);
        self.has_follow_up.store(true, SeqCst);
    }
}
