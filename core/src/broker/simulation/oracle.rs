//! What the broker has promised, and whether it kept its word.

use std::collections::{BTreeMap, BTreeSet};

/// Where a message counts as being. A work queue and its dead-letter queue are one place, since it moves between them.
pub type Place = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Kept,
    /// Published or acked, and not known to be synced.
    Either,
    Gone,
}

#[derive(Default)]
pub struct Oracle {
    pub last_number: u64,
    pub promises: BTreeMap<(Place, u64), Promise>,
    /// Messages that were committed together, while none of them has been settled.
    pub transactions: Vec<Vec<(Place, u64)>>,
    /// For each topic, the last confirmed value and all later ones.
    pub retained: BTreeMap<String, (Option<u64>, Vec<u64>)>,
    pub delivered: BTreeSet<(Place, u64)>,
}

/// A body that can be checked from its first eight bytes.
pub fn body(number: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number);
    let mut body = vec![number as u8; 8 + random.usize(..3000)];
    body[..8].copy_from_slice(&number.to_le_bytes());
    body
}

pub fn number_of(found: &[u8]) -> Result<u64, String> {
    let number = found.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
    number.filter(|number| body(*number) == found).ok_or("a body is damaged".into())
}

impl Oracle {
    /// Checks all that a place holds after a restart, and from then on expects exactly that.
    pub fn audit(&mut self, place: Place, found: &[u64]) -> Result<(), String> {
        let distinct = BTreeSet::from_iter(found.iter().copied());
        if distinct.len() < found.len() {
            return Err(format!("{place} has a message twice: {found:?}"));
        }
        for number in found {
            if self.promises.get(&(place, *number)).is_none_or(|promise| *promise == Promise::Gone) {
                return Err(format!("{number} is invented in {place}"));
            }
        }
        for ((_, number), promise) in self.promises.range_mut((place, 0)..=(place, u64::MAX)) {
            if *promise == Promise::Kept && !distinct.contains(number) {
                return Err(format!("{number} is lost from {place}"));
            }
            *promise = if distinct.contains(number) { Promise::Kept } else { Promise::Gone };
        }
        Ok(())
    }

    pub fn audit_transactions(&mut self) -> Result<(), String> {
        let is_torn =
            |members: &Vec<_>| members.iter().any(|member| self.promises[member] != self.promises[&members[0]]);
        self.transactions
            .drain(..)
            .find(is_torn)
            .map_or(Ok(()), |members| Err(format!("a transaction is torn: {members:?}")))
    }

    pub fn audit_retained(&mut self, found: &BTreeMap<String, u64>) -> Result<(), String> {
        for (topic, (confirmed, later)) in &mut self.retained {
            let value = found.get(topic).copied();
            if value != *confirmed && value.is_none_or(|value| !later.contains(&value)) {
                return Err(format!("retained {confirmed:?} is lost from {topic}, which has {value:?}"));
            }
            (*confirmed, *later) = (value, Vec::new());
        }
        Ok(())
    }
}
