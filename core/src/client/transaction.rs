//! Transactions.

use super::Channel;
use super::channel::release;
use crate::publish::Prepared;
use crate::{Completion, Draft, Error, Message, Outcome, Result, Settlement, Tags};

/// What each message costs beside its own bytes.
const OVERHEAD: usize = 128;

/// Publishes and settlements that take effect together, or not at all.
#[derive(Default)]
pub struct Transaction {
    publishes: Vec<Prepared>,
    settlements: Vec<(u64, Settlement)>,
    size: usize,
}

impl Channel {
    /// Checks a message and keeps it for the commit.
    pub fn publish_in(&mut self, transaction: &mut Transaction, draft: &Draft<'_>) -> Result<()> {
        let prepared = self.prepare(draft)?;
        let vhost = &self.connection.vhost;
        let (size, limit) =
            (transaction.size + prepared.message.size() + OVERHEAD, vhost.node.settings.max_transaction_size);
        if size > limit {
            return Err(Error::TransactionTooLarge(limit));
        }
        transaction.size = size;
        transaction.publishes.push(prepared);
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
        let together = connection.vhost.node.log.atomically();
        for (index, prepared) in transaction.publishes.into_iter().enumerate() {
            let message = prepared.message.clone();
            // An exchange that has been deleted meanwhile routes nowhere.
            if !self.stage(prepared, 0).is_ok_and(|routed| routed.is_taken) {
                unroutable(index, &message);
            }
            if let Some(staging) = self.staging.as_mut().filter(|staging| staging.batch.is_full()) {
                staging.batch.hand_over(Some(&mut staging.refused), &mut staging.outgoing);
            }
        }
        transaction.settlements.into_iter().for_each(|(tag, settlement)| self.stage_settlement(tag, settlement));
        let Some(mut staging) = self.staging.take() else { return (Outcome::Accepted, Completion::DONE) };
        let completion = self.apply(&mut staging);
        drop(together);
        let outcome = if staging.refused.is_empty() { Outcome::Accepted } else { Outcome::Refused };
        release(staging);
        (outcome, completion)
    }

    /// Forgets its publishes, and makes its settled deliveries unsettled again.
    pub fn roll_back(&mut self, transaction: Transaction) {
        transaction.settlements.into_iter().for_each(|(tag, _)| self.reserve(tag, false));
    }
}
