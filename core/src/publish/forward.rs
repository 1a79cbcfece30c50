//! Publishes what waits in a queue's outbox: dead letters, and delayed messages that are due.
//!
//! What a full queue can't take goes to that queue's waiting room, so it holds back nothing that is for others.

use super::dead_letter::dead_letter;
use super::{Batch, Sender};
use crate::catalog::Id;
use crate::cluster::{Answer, Home, Parcels, Reply, Request};
use crate::pressure::Level;
use crate::queue::{Entry, Fate, Overflow, Queue, Rules, State};
use crate::{Error, Message, QueueRole, Shortage};
use foldhash::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    More,
    WaitsForQueue,
    WaitsForDisk,
}

/// Forwards one hand of messages. Their arrival and their removal here reach the disk together. In a
/// cluster they are removed once they have arrived.
pub(crate) fn forward(queue: &Arc<Queue>, batch: &mut Batch) -> Progress {
    let (node, spell) = (&queue.vhost.node, queue.spell());
    if node
        .cluster
        .as_ref()
        .is_some_and(|cluster| !cluster.reaches_all_groups() || cluster.is_in_doubt(node.clock.now()))
    {
        return if queue.read(State::has_outgoing) { Progress::WaitsForQueue } else { Progress::Done };
    }
    let letters = queue.begin_forwarding(spell);
    if letters.is_empty() {
        return Progress::Done;
    }
    let _together = node.atomically();
    batch.now = node.clock.now();
    let mut count = letters.len();
    match queue.waiting_room_of().map(|name| queue.vhost.find_queue(name)) {
        Some(None) => {}
        Some(Some(target)) => match target.home() {
            Some(home) => {
                let entries = letters.iter().map(|(message, _)| Entry::new(message.clone(), batch.now)).collect();
                batch.parcels.add(home, Request::Offer(target.id, entries));
            }
            None => count = letters.iter().take_while(|(message, _)| admit(&target, message, batch)).count(),
        },
        None => {
            let (rules, mut rooms) = (queue.read(|state| state.rules().clone()), HashMap::default());
            count = letters
                .iter()
                .take_while(|(message, fate)| stage(queue, &rules, message, *fate, batch, &mut rooms))
                .count();
        }
    }
    batch.hand_over(None, &mut Vec::new());
    let used_disk = batch.finish().used_disk;
    if !batch.parcels.is_empty() {
        Voyage { queue: queue.clone(), spell, sent: letters.len(), arrived: count.into() }
            .begin(std::mem::take(&mut batch.parcels));
        return Progress::Done;
    }
    match queue.end_forwarding(spell, count, batch.now) {
        false => Progress::Done,
        _ if count < letters.len() => Progress::WaitsForQueue,
        _ if used_disk && (node.log.is_congested() || node.pressure.is_at(Level::Exhausted, Shortage::Disk)) => {
            Progress::WaitsForDisk
        }
        _ => Progress::More,
    }
}

/// Messages on their way to other homes. They leave the outbox when this is dropped, after the last answer.
struct Voyage {
    queue: Arc<Queue>,
    spell: u32,
    sent: usize,
    arrived: AtomicUsize,
}

impl Voyage {
    fn begin(self, parcels: Parcels) {
        let voyage = Arc::new(self);
        let node = &voyage.queue.vhost.node;
        for (home, requests) in parcels.by_home {
            let (answered, is_offer) = (voyage.clone(), matches!(requests[..], [Request::Offer(..)]));
            // The count of an offer is lost with a leader that fails, and all of it must then be made again.
            let answer = move |reply: Reply| Some(reply.answer).filter(|answer| !is_offer || *answer != Answer::Done);
            let then = move |reply: Option<Reply>| answered.note(home, reply.and_then(answer));
            if !node.clustered().post(home, requests, Some(Box::new(then)), node) {
                voyage.note(home, None);
            }
        }
        drop(parcels.epoch);
    }

    fn note(&self, home: Home, answer: Option<Answer>) {
        match (answer, home) {
            (Some(Answer::Count(count)), _) => self.arrived.fetch_min(count as usize, Relaxed),
            (None, Home::Group(_)) => self.arrived.swap(0, Relaxed),
            _ => 0,
        };
    }
}

impl Drop for Voyage {
    fn drop(&mut self) {
        let (node, arrived) = (&self.queue.vhost.node, *self.arrived.get_mut());
        match self.queue.end_forwarding(self.spell, arrived, node.clock.now()) {
            false => {}
            _ if arrived < self.sent => node.agenda.forward_later(self.queue.clone()),
            _ => node.agenda.forward_soon(self.queue.clone()),
        }
    }
}

/// Lets a message out of a waiting room, unless its queue is still full.
fn admit(target: &Arc<Queue>, message: &Message, batch: &mut Batch) -> bool {
    let has_room = !is_full(target, message.body().len() as u32);
    if has_room {
        batch.aim_at(target);
        batch.stage(message.clone(), 0);
        batch.hand_over(None, &mut Vec::new());
    }
    has_room
}

/// An empty queue takes anything, or a message that can never fit would wait for ever.
pub(crate) fn is_full(queue: &Queue, body_size: u32) -> bool {
    queue.read(|state| state.ready_count() > 0 && state.would_refuse(body_size))
}

/// `rooms` has the waiting rooms that were opened for this hand, by their queues. Returns false if it must be tried again.
fn stage(
    from: &Queue,
    rules: &Rules,
    message: &Message,
    fate: Fate,
    batch: &mut Batch,
    rooms: &mut HashMap<Id, Option<Arc<Queue>>>,
) -> bool {
    let vhost = &from.vhost;
    let (message, trail) = match &rules.dead_letter {
        _ if from.spec.role == QueueRole::Delay => {
            (message.clone(), message.annotations().map(|found| found.trail).unwrap_or_default())
        }
        Some(to) => dead_letter(message, fate, from, to, &vhost.node.formats, batch.now),
        None => return true,
    };
    batch.retain(vhost, &message);
    let resumes_at = (from.spec.role == QueueRole::Delay).then(|| message.annotations()?.resumes_at).flatten();
    let exchange = resumes_at.as_ref().map_or(message.exchange(), String::as_bytes);
    let sender = Sender { ticket: 0, avoids: &|queue, _| trail.iter().any(|name| name == queue.name()) };
    if let Err(error) = batch.select(vhost, exchange).map(drop).and_then(|()| batch.route(vhost, &message, &sender)) {
        if error == Error::NoMajority {
            return false;
        }
        tracing::warn!(queue = from.name(), error = error.to_string(), "a message has nowhere to go, and is dropped");
        return true;
    }
    let may_refuse = |queue: &&Arc<Queue>| {
        queue.spec.role == QueueRole::Plain && queue.read(|state| state.rules().overflow != Overflow::DropHead)
    };
    let limited: Vec<_> = batch.hits().filter(may_refuse).cloned().collect();
    if batch.is_full_among(1) || !limited.is_empty() {
        batch.hand_over(None, &mut Vec::new());
    }
    for queue in limited {
        // Those that wait already go first. Only a queue's home knows whether it is full, or whether any wait.
        let is_busy = |room: Arc<Queue>| room.home().is_some() || room.read(State::has_outgoing);
        let must_wait = queue.home().is_some()
            || is_full(&queue, message.body().len() as u32)
            || rooms.contains_key(&queue.id)
            || queue.find_waiting_room().is_some_and(is_busy);
        if must_wait && let Some(room) = rooms.entry(queue.id).or_insert_with(|| queue.open_waiting_room().ok()) {
            batch.divert(&queue, room);
        }
    }

    batch.stage(message, 0);
    true
}
