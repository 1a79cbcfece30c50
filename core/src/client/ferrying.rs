//! Moving messages in a cluster, where no one log can make that atomic. A portion is copied, and only those messages
//! that are safe in all their new queues are then withdrawn. So a failure can leave one in both places, never in none.

use super::Channel;
use super::operating::PORTION;
use crate::admin::{Errand, Pick};
use crate::catalog::Id;
use crate::cluster::{Answer, Home, Request};
use crate::publish::Batch;
use crate::queue::{Entry, Queue};
use crate::{Browsed, Error, MessageId, MoveTo, Moved, Result, Selection};
use std::collections::BTreeMap;
use std::sync::Arc;

const PORTION_BYTES: usize = 1 << 20;

impl Channel {
    pub(super) fn ferry(&self, from: &Arc<Queue>, mut selection: Selection, to: &MoveTo) -> Result<Moved> {
        let mut moved = Moved::default();
        if let Selection::These(ids) = &mut selection {
            // Both of two alike would be copied before the first is withdrawn.
            let mut seen = foldhash::HashSet::default();
            ids.retain(|id| seen.insert((id.lane, id.sequence)));
        }
        loop {
            let pick = match &selection {
                Selection::First(0) => return Ok(moved),
                Selection::These(ids) if ids.is_empty() => return Ok(moved),
                Selection::First(count) => {
                    Pick::Window { skip: moved.left_behind, count: (*count).min(PORTION as u64) as usize }
                }
                Selection::These(ids) => Pick::These(ids.iter().take(PORTION).copied().collect()),
            };
            let found = Errand::Look { pick, max_bytes: PORTION_BYTES, is_for_move: true }.run(from)?;
            match &mut selection {
                Selection::First(_) if found.count == 0 => return Ok(moved),
                Selection::First(count) => *count = (*count).min(found.ready).saturating_sub(found.count as u64),
                Selection::These(ids) => drop(ids.drain(..found.count)),
            }
            if let MoveTo::Nowhere = to {
                let ids = found.messages.iter().map(|browsed| browsed.id).collect();
                moved.count += Errand::Withdraw(ids).run(from)?.count as u64;
            } else {
                let arrived = self.copy(&found.messages, to, &mut moved)?;
                moved.count += arrived.len() as u64;
                Errand::Withdraw(arrived).run(from)?;
            }
        }
    }

    /// Returns those that are safe where they were sent.
    fn copy(&self, messages: &[Browsed], to: &MoveTo, moved: &mut Moved) -> Result<Vec<MessageId>> {
        let node = &self.connection.vhost.node;
        let mut errors = vec![None; messages.len()];
        // For each queue, its entries and the places of their messages.
        let mut offers = BTreeMap::<(Home, Id), (Vec<Entry>, Vec<usize>)>::new();
        for (place, Browsed { message, .. }) in messages.iter().enumerate() {
            let mut batch = Batch::default();
            batch.now = node.clock.now();
            let Ok(message) = self.aim(message, to, &mut batch).map_err(|error| errors[place] = Some(error)) else {
                continue;
            };
            batch.stage(message, 0);
            batch.hand_over(None, &mut Vec::new());
            batch.finish();
            for (home, requests) in batch.parcels.by_home {
                for request in requests {
                    let Request::Deposit { queue, entries, .. } = request else { continue };
                    let (offered, places) = offers.entry((home, queue)).or_default();
                    places.extend(entries.iter().map(|_| place));
                    offered.extend(entries);
                }
            }
        }

        let offer = |(&(home, queue), (entries, _)): (_, &mut (Vec<_>, _))| {
            (home, vec![Request::Offer(queue, std::mem::take(entries))])
        };
        let mut replies: BTreeMap<_, _> = node.replies(offers.iter_mut().map(offer).collect()).collect();
        for (index, ((home, queue), (_, places))) in offers.into_iter().enumerate() {
            let (taken, why) = match (replies.remove(&index).map(|reply| reply.answer), home) {
                (Some(Answer::Count(count)), _) => (count as usize, "is full"),
                (Some(Answer::Gone), _) | (None, Home::Node(_)) => (0, "is gone"),
                (Some(_), _) => (0, "changed its node meanwhile, and may have a copy"),
                (None, Home::Group(_)) => return Err(Error::NoMajority),
            };
            for place in places.into_iter().skip(taken) {
                let name = node.clustered().queues.get(&queue).map(|queue| queue.resource().to_string());
                errors[place] = Some(Error::Invalid(format!("{} {why}", name.as_deref().unwrap_or("the queue"))));
            }
        }

        let mut arrived = Vec::new();
        for (Browsed { id, .. }, error) in messages.iter().zip(errors) {
            match error {
                Some(error) => moved.leave_behind(error),
                None => arrived.push(*id),
            }
        }
        Ok(arrived)
    }
}
