//! Operators' questions to the other nodes of a cluster. Each node answers only for what runs on it.

use super::Errand;
use super::meters::Meters;
use crate::broker::Shared;
use crate::catalog::Id;
use crate::cluster::{Answer, Home, NodeId, Reply, Request};
use crate::encoding::to_bytes;
use crate::node::Node;
use crate::session::Entrance;
use crate::vhost::Interest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};

/// How long a live node may take. One that has died is given up sooner, with its link.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(50);

/// What a node keeps in order to answer for itself.
#[derive(Default)]
pub(crate) struct Desk {
    pub broker: OnceLock<Weak<Shared>>,
    pub(super) entrances: OnceLock<Arc<[Arc<Entrance>]>>,
    pub meters: Meters,
}

/// Part of the wire format, as are the answers. [`Question::answer`] shows the type of each.
#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    QueuesIn(Id),
    Queues(Vec<Id>),
    Errand(Id, Errand),
    /// Of a vhost: all, or the one of this name.
    Exchanges(Id, Option<String>),
    Carried(Id),
    /// All, or those with these ids.
    Connections(Option<Vec<Id>>),
    Close(Vec<Id>, String),
    Tap(Id, Interest),
    Node,
    Machine,
    Totals,
}

impl Question {
    /// `None` if it is about a vhost or a queue that this node lacks.
    fn answer(self, broker: &Shared) -> Option<Vec<u8>> {
        let node = &*broker.node;
        let queue = |id: &Id| node.clustered().queues.get(id).map(|queue| queue.clone());
        Some(match self {
            Question::QueuesIn(vhost) => to_bytes(&node.activities(broker.vhost_by_id(vhost)?.queues())),
            Question::Queues(ids) => to_bytes(&node.activities(ids.iter().filter_map(queue))),
            Question::Errand(id, errand) => to_bytes(&errand.run_here(&queue(&id)?)?),
            Question::Exchanges(vhost, name) => to_bytes(&broker.vhost_by_id(vhost)?.throughputs(name.as_deref())),
            Question::Carried(vhost) => to_bytes(&broker.vhost_by_id(vhost)?.carried()),
            Question::Connections(ids) => to_bytes(&node.view_connections(ids.as_deref())),
            Question::Close(ids, reason) => {
                node.close_connections(&ids, &reason);
                to_bytes(&())
            }
            Question::Tap(vhost, interest) => {
                to_bytes(&broker.vhost_by_id(vhost)?.taps.drain_for_guest(&interest, node.clock.now()))
            }
            Question::Node => to_bytes(&broker.view_node()),
            Question::Machine => to_bytes(&broker.machine()),
            Question::Totals => to_bytes(&broker.totals()),
        })
    }
}

/// Works the answer out on a thread of its own, since that may walk every queue or read the disk.
pub(crate) fn answer_apart(question: Vec<u8>, node: &Node, then: impl FnOnce(Answer) + Send + 'static) {
    let Some(broker) = node.desk.broker.get().and_then(Weak::upgrade) else { return };
    let work = move || {
        let answer = decode::<Question>(&question).and_then(|question| question.answer(&broker));
        then(answer.map_or(Answer::Gone, Answer::Bytes));
    };
    if let Err(error) = std::thread::Builder::new().name("trivium-survey".into()).spawn(work) {
        tracing::warn!(%error, "another node's question is left unanswered");
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).inspect_err(|error| tracing::error!(%error, "a survey can't be decoded")).ok()
}

impl Node {
    /// Zero for a single node.
    pub(super) fn id(&self) -> NodeId {
        self.cluster.as_ref().map_or(0, |cluster| cluster.identity.node)
    }

    /// Asks every other live node at once, and yields the answers as they come. A single node has none.
    pub(crate) fn survey<A: DeserializeOwned>(&self, question: &Question) -> impl Iterator<Item = A> + use<'_, A> {
        self.survey_within(PATIENCE, question)
    }

    pub(super) fn survey_within<A: DeserializeOwned>(
        &self,
        patience: Duration,
        question: &Question,
    ) -> impl Iterator<Item = A> + use<'_, A> {
        let others = self.cluster.iter().flat_map(|cluster| cluster.live_nodes());
        let parcels = others.map(|other| (Home::Node(other), vec![Request::Query(to_bytes(question))]));
        self.send_all(patience, parcels.collect()).filter_map(|(_, reply)| match reply.answer {
            Answer::Bytes(bytes) => decode(&bytes),
            _ => None,
        })
    }

    /// Posts parcels, and yields each reply with its parcel's place. One that is lost yields nothing.
    pub(crate) fn replies(&self, parcels: Vec<(Home, Vec<Request>)>) -> impl Iterator<Item = (usize, Reply)> {
        self.send_all(PATIENCE, parcels)
    }

    fn send_all(&self, patience: Duration, parcels: Vec<(Home, Vec<Request>)>) -> impl Iterator<Item = (usize, Reply)> {
        let ((sender, receiver), deadline) = (mpsc::channel(), Instant::now() + patience);
        for (place, (home, requests)) in parcels.into_iter().enumerate() {
            let sender = sender.clone();
            let then = move |reply: Option<Reply>| reply.into_iter().for_each(|reply| _ = sender.send((place, reply)));
            self.clustered().post(home, requests, Some(Box::new(then)), self);
        }
        std::iter::from_fn(move || {
            let next = || receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
            self.cluster.as_ref()?.block(next)
        })
    }

    /// Repeats `attempt` until it succeeds, for as long as a queue may just be on its way to another node.
    pub(super) fn while_moving<T>(&self, patience: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(outcome) = attempt() {
                return Some(outcome);
            }
            let cluster = self.cluster.as_ref().filter(|cluster| !cluster.is_cut_off() && Instant::now() < deadline)?;
            cluster.block(|| std::thread::sleep(RETRY_AFTER));
        }
    }
}
