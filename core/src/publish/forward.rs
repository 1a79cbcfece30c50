//! Publishes what waits in a queue's outbox: dead letters, and delayed messages that are due.
//!
//! What a full queue can't take goes to that queue's waiting room, so it holds back nothing that is for others.

use super::dead_letter::dead_letter;
use super::{Batch, Sender};
use crate::pressure::Level;
use crate::queue::{Fate, Overflow, Queue, Rules, State};
use crate::{Message, QueueRole, Shortage};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    More,
    WaitsForQueue,
    WaitsForDisk,
}

/// Forwards one hand of messages. Their arrival and their removal here reach the disk together.
pub(crate) fn forward(queue: &Arc<Queue>, batch: &mut Batch) -> Progress {
    let ((letters, rules), _) = queue.run(|state, _| (state.begin_forwarding(), state.rules().clone()));
    if letters.is_empty() {
        return Progress::Done;
    }
    let node = &queue.vhost.node;
    let _together = node.log.atomically();
    batch.now = node.clock.now();
    let count = match queue.waiting_room_of() {
        Some(name) => {
            let target = queue.vhost.find_queue(name);
            letters
                .iter()
                .take_while(|(message, _)| target.as_ref().is_none_or(|target| admit(target, message, batch)))
                .count()
        }
        None => {
            letters.iter().for_each(|(message, fate)| stage(queue, &rules, message, *fate, batch));
            letters.len()
        }
    };
    batch.hand_over(None, &mut Vec::new());
    let used_disk = batch.finish().used_disk;
    let (has_more, _) = queue.run(|state, effects| state.forwarded(count, batch.now, effects));
    match has_more {
        false => Progress::Done,
        true if count < letters.len() => Progress::WaitsForQueue,
        true if used_disk && (node.log.is_congested() || node.pressure.is_at(Level::Exhausted, Shortage::Disk)) => {
            Progress::WaitsForDisk
        }
        true => Progress::More,
    }
}

/// Lets a message out of a waiting room, unless its queue is still full.
fn admit(target: &Arc<Queue>, message: &Message, batch: &mut Batch) -> bool {
    let has_room = !is_full(target, message);
    if has_room {
        batch.aim_at(target);
        batch.stage(message.clone(), 0);
        batch.hand_over(None, &mut Vec::new());
    }
    has_room
}

/// An empty queue takes anything, or a message that can never fit would wait for ever.
fn is_full(queue: &Queue, message: &Message) -> bool {
    queue.read(|state| state.ready_count() > 0 && state.would_refuse(message.body().len() as u32))
}

fn stage(from: &Queue, rules: &Rules, message: &Message, fate: Fate, batch: &mut Batch) {
    let vhost = &from.vhost;
    let (message, trail) = match &rules.dead_letter {
        _ if from.spec.role == QueueRole::Delay => {
            (message.clone(), message.annotations().map(|found| found.trail).unwrap_or_default())
        }
        Some(to) => dead_letter(message, fate, from, to, &vhost.node.formats, batch.now),
        None => return,
    };
    let resumes_at = (from.spec.role == QueueRole::Delay).then(|| message.annotations()?.resumes_at).flatten();
    let exchange = resumes_at.as_ref().map_or(message.exchange(), String::as_bytes);
    let sender = Sender { ticket: 0, avoids: &|queue, _| trail.iter().any(|name| name == queue.name()) };
    if let Err(error) = batch.select(vhost, exchange).map(drop).and_then(|()| batch.route(vhost, &message, &sender)) {
        tracing::warn!(queue = from.name(), error = error.to_string(), "a message has nowhere to go, and is dropped");
        return;
    }
    let may_refuse = |queue: &&Arc<Queue>| {
        queue.spec.role == QueueRole::Plain && queue.read(|state| state.rules().overflow != Overflow::DropHead)
    };
    let limited: Vec<_> = batch.hits().filter(may_refuse).cloned().collect();
    if batch.is_full() || !limited.is_empty() {
        batch.hand_over(None, &mut Vec::new());
    }
    for queue in limited {
        // Those that wait already go first.
        let has_waiting = || queue.find_waiting_room().is_some_and(|room| room.read(State::has_outgoing));
        if (is_full(&queue, &message) || has_waiting())
            && let Ok(room) = queue.open_waiting_room()
        {
            batch.divert(&queue, &room);
        }
    }
    batch.retain(vhost, &message);
    batch.stage(message, 0);
}
