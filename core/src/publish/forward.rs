//! Publishes what waits in a queue's outbox: dead letters, and delayed messages that are due.

use super::dead_letter::dead_letter;
use super::{Batch, Sender};
use crate::pressure::Level;
use crate::queue::{Fate, Overflow, Queue, Rules};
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
    let count = letters.iter().take_while(|(message, fate)| stage(queue, &rules, message, *fate, batch)).count();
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

/// Returns false if a queue that the message must reach is full.
fn stage(from: &Queue, rules: &Rules, message: &Message, fate: Fate, batch: &mut Batch) -> bool {
    let vhost = &from.vhost;
    let (message, trail) = match &rules.dead_letter {
        _ if from.spec.role == QueueRole::Delay => {
            (message.clone(), message.annotations().map(|found| found.trail).unwrap_or_default())
        }
        Some(to) => dead_letter(message, fate, from, to, &vhost.node.formats, batch.now),
        None => return true,
    };
    let resumes_at = (from.spec.role == QueueRole::Delay).then(|| message.annotations()?.resumes_at).flatten();
    let exchange = resumes_at.as_ref().map_or(message.exchange(), String::as_bytes);
    let sender = Sender { ticket: 0, avoids: &|queue, _| trail.iter().any(|name| name == queue.name()) };
    if let Err(error) = batch.select(vhost, exchange).map(drop).and_then(|()| batch.route(vhost, &message, &sender)) {
        tracing::warn!(queue = from.name(), error = error.to_string(), "a message has nowhere to go, and is dropped");
        return true;
    }
    let may_refuse = |queue: &Arc<Queue>| queue.read(|state| state.rules().overflow != Overflow::DropHead);
    if batch.is_full() || batch.hits().any(may_refuse) {
        batch.hand_over(None, &mut Vec::new());
        if batch.hits().any(|queue| queue.read(|state| state.would_refuse(message.body().len() as u32))) {
            return false;
        }
    }
    batch.retain(vhost, &message);
    batch.stage(message, 0);
    true
}
