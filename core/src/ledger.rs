//! A map for keys that only count upwards and mostly leave in that order, as deliveries do.

use std::collections::VecDeque;

#[derive(Debug)]
pub(crate) struct Ledger<T> {
    /// Sorted by key. A removal from the middle leaves a hole, until holes are the majority.
    slots: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Ledger { slots: VecDeque::new(), len: 0 }
    }
}

impl<T> Ledger<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn reserve(&mut self, more: usize) {
        self.slots.reserve(more);
    }

    /// `key` must be above all earlier ones.
    #[inline(always)]
    pub fn push(&mut self, key: u64, value: T) {
        self.slots.push_back((key, Some(value)));
        self.len += 1;
    }

    #[inline]
    fn index_of(&self, key: u64) -> Option<usize> {
        let unless_gaps = usize::try_from(key.checked_sub(self.slots.front()?.0)?).ok()?;
        match self.slots.get(unless_gaps) {
            Some(slot) if slot.0 == key => Some(unless_gaps),
            _ => self.slots.binary_search_by_key(&key, |slot| slot.0).ok(),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        let index = self.index_of(key)?;
        self.slots[index].1.as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<T> {
        let index = self.index_of(key)?;
        let value = self.slots[index].1.take()?;
        self.len -= 1;
        while self.slots.pop_front_if(|slot| slot.1.is_none()).is_some() {}
        if self.len == 0 {
            self.slots = VecDeque::new();
        } else if self.slots.len() > 2 * self.len + 32 {
            self.slots.retain(|slot| slot.1.is_some());
        }
        Some(value)
    }

    /// Takes the first value, if its key is below `end`.
    #[inline]
    pub fn pop_below(&mut self, end: u64) -> Option<T> {
        self.remove(self.slots.front().map(|slot| slot.0).filter(|key| *key < end)?)
    }

    /// The keys from `first` on, with their values.
    pub fn iter_from(&self, first: u64) -> impl Iterator<Item = (u64, &T)> {
        let start = self.slots.partition_point(|slot| slot.0 < first);
        self.slots.range(start..).filter_map(|(key, value)| Some((*key, value.as_ref()?)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.1.as_ref())
    }

    pub fn values_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|slot| slot.1.as_mut())
    }
}
