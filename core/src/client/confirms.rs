//! The answers that a channel owes, in order, each waiting for its position in the log, or in a cluster for its flush.

use crate::Outcome;
use crate::store::Position;
use std::collections::VecDeque;

/// Stands for the end of the next flush, which is not known yet.
pub(super) const NEXT_FLUSH: Position = Position::MAX;

#[derive(Default)]
pub(super) struct Confirms {
    queue: VecDeque<Confirm>,
    /// How many at the back wait for a flush.
    unflushed: usize,
    /// The ticket of the first.
    first_ticket: u64,
}

struct Confirm {
    token: u64,
    outcome: Outcome,
    position: Position,
}

impl Confirms {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The ticket by which [`Confirms::refuse`] knows the next one that is pushed.
    #[inline]
    pub fn next_ticket(&self) -> u64 {
        self.first_ticket + self.queue.len() as u64
    }

    #[inline]
    pub fn push(&mut self, token: u64, outcome: Outcome, position: Position) {
        self.queue.push_back(Confirm { token, outcome, position });
        self.unflushed += 1;
    }

    /// With `all_wait`, even those that asked for no sync wait for `end`.
    pub fn flushed(&mut self, end: Position, all_wait: bool) {
        let first = self.queue.len() - std::mem::take(&mut self.unflushed);
        for confirm in self.queue.range_mut(first..) {
            if confirm.position == NEXT_FLUSH {
                confirm.position = end;
            } else if all_wait {
                confirm.position = confirm.position.max(end);
            }
        }
    }

    pub fn refuse(&mut self, tickets: &[u64]) {
        for ticket in tickets {
            if let Some(confirm) = self.queue.get_mut(ticket.wrapping_sub(self.first_ticket) as usize) {
                confirm.outcome = Outcome::Refused;
            }
        }
    }

    /// The first, if it is flushed and `is_synced` holds for its position.
    #[inline]
    pub fn pop(&mut self, is_synced: impl FnOnce(Position) -> bool) -> Option<(u64, Outcome)> {
        if self.queue.len() == self.unflushed {
            if self.unflushed == 0 {
                self.queue = VecDeque::new();
            }
            return None;
        }
        let confirm = self.queue.pop_front_if(|confirm| is_synced(confirm.position))?;
        self.first_ticket += 1;
        Some((confirm.token, confirm.outcome))
    }
}
