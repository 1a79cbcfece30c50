//! Transactions.

use super::channel::release;
use super::inbox::Inbox;

use super::{Channel, Connection};
use crate::publish::Prepared;
use crate::{Completion, Draft, Error, Message, Outcome, Result, Settlement, Tags};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What each part of a transaction costs beside its own bytes.
const OVERHEAD: usize = 128;
/// The ticket of each of its publishes, which no confirm has.
const IN_TRANSACTION: u64 = u64::MAX - 1;

/// Publishes and settlements that take effect together, or not at all.
#[derive(Default)]
pub struct Transaction {
    publishes: Vec<Prepared>,
    settlements: Vec<(u64, Settlement)>,
    share: Option<Share>,
}

/// A transaction's part of what its connection may hold.
struct Share {
    connection: Arc<Connection>,
    size: usize,
    inbox: Arc<Inbox>,
    publishes: u32,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.connection.uncommitted.fetch_sub(self.size, Relaxed);
        self.inbox.uncommitted.fetch_sub(self.publishes, Relaxed);
    }
}

impl Channel {
    /// Checks a message and keeps it for the commit.
    pub fn publish_in(&mut self, transaction: &mut Transaction, draft: &Draft<'_>) -> Result<()> {
        let prepared = self.prepare(draft)?;
        self.charge(transaction, prepared.message.size())?;
        transaction.publishes.push(prepared);
        transaction.share.iter_mut().for_each(|share| share.publishes += 1);
        self.inbox.uncommitted.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Counts something that is kept for the transaction against the limit of the connection, which opening more
    /// transactions does not raise.
    pub fn charge(&self, transaction: &mut Transaction, bytes: usize) -> Result<()> {
        let (node, size) = (&self.connection.vhost.node, bytes + OVERHEAD);
        let held = self.connection.uncommitted.load(Relaxed) + size;
        if held > node.settings.max_transaction_size {
            return Err(Error::TransactionTooLarge(node.settings.max_transaction_size));
        }
        self.connection.broker.admit_unfinished(held)?;
        self.connection.uncommitted.fetch_add(size, Relaxed);
        let new = || Share { connection: self.connection.clone(), size: 0, inbox: self.inbox.clone(), publishes: 0 };
        transaction.share.get_or_insert_with(new).size += size;
        Ok(())
    }

    pub fn settle_in(&mut self, transaction: &mut Transaction, tags: Tags, settlement: Settlement) -> Result<()> {
        for tag in self.resolve(tags)? {
            self.reserve(tag, true);
            transaction.settlements.push((tag, settlement));
        }
        Ok(())
    }

    fn reserve(&mut self, tag: u64, is_reserved: bool) {
        self.unsettled.get_mut(tag).into_iter().for_each(|outstanding| outstanding.is_reserved = is_reserved);
    }

    /// Applies it, atomically on disk. `unroutable` gets each message that nothing took, with its index among the
    /// transaction's publishes. The outcome is `Refused` if a full queue turned one away, else `Accepted`.
    pub fn commit(
        &mut self,
        transaction: Transaction,
        mut unroutable: impl FnMut(usize, &Message),
    ) -> (Outcome, Completion) {
        self.flush_first();
        let connection = self.connection.clone();
        let together = connection.vhost.node.atomically();
        for (index, prepared) in transaction.publishes.into_iter().enumerate() {
            let message = prepared.message.clone();
            // An exchange that has been deleted meanwhile routes nowhere.
            if !self.stage(prepared, IN_TRANSACTION).is_ok_and(|routed| routed.is_taken) {
                unroutable(index, &message);
            }
            if let Some(staging) = self.staging.as_mut().filter(|staging| staging.batch.is_full_among(1)) {
                staging.batch.hand_over(Some(&mut staging.refused), &mut staging.outgoing);
            }
        }
        transaction.settlements.into_iter().for_each(|(tag, settlement)| self.stage_settlement(tag, settlement));
        let Some(mut staging) = self.staging.take() else { return (Outcome::Accepted, Completion::DONE) };
        let completion = self.apply(&mut staging);
        drop(together);
        self.catch_up();
        staging.refused.extend(self.dispatcher.iter().flat_map(|dispatcher| dispatcher.take_refused()));
        self.confirms.refuse(&staging.refused);
        let is_refused = staging.refused.contains(&IN_TRANSACTION);
        let outcome = if is_refused { Outcome::Refused } else { Outcome::Accepted };
        release(staging);
        (outcome, completion)
    }

    /// Forgets its publishes, and makes its settled deliveries unsettled again.
    pub fn roll_back(&mut self, transaction: Transaction) {
        transaction.settlements.into_iter().for_each(|(tag, _)| self.reserve(tag, false));
    }
}
