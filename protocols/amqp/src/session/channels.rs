//! A connection's channels, and which of them need attention. Idle ones cost nothing, however many they are.

use super::channel::Channel;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};
use std::time::Instant;
use trivium_core::session::Flushed;
use trivium_core::{Client, Result};

const WORD: usize = u64::BITS as usize;

#[derive(Default)]
pub enum Slot {
    #[default]
    Free,
    Open(Box<Channel>),
    /// The broker has sent `channel.close`, and drops all but the answer.
    Closing,
}

pub struct Channels {
    slots: Vec<Entry>,
    /// One bit for each channel that was woken, in words that its waker shares.
    woken: Vec<Arc<AtomicU64>>,
    connection: Waker,
    /// Those that were used since the last flush.
    used: Vec<u16>,
    /// Those that may have deliveries, in the order of their turns.
    turns: VecDeque<u16>,
}

#[derive(Default)]
struct Entry {
    slot: Slot,
    is_used: bool,
    has_turn: bool,
}

struct ChannelWaker {
    word: Arc<AtomicU64>,
    bit: u64,
    connection: Waker,
}

impl Wake for ChannelWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.word.fetch_or(self.bit, Ordering::AcqRel);
        self.connection.wake_by_ref();
    }
}

impl Channels {
    pub fn new(connection: Waker) -> Channels {
        Channels { slots: Vec::new(), woken: Vec::new(), connection, used: Vec::new(), turns: VecDeque::new() }
    }

    pub fn slot(&self, number: u16) -> &Slot {
        self.slots.get(usize::from(number)).map_or(&Slot::Free, |entry| &entry.slot)
    }

    pub fn open(&mut self, number: u16, client: &Client) -> Result<()> {
        let index = usize::from(number);
        if self.slots.len() <= index {
            self.slots.resize_with(index + 1, Entry::default);
            self.woken.resize_with(index / WORD + 1, Arc::default);
        }
        let (word, bit) = (self.woken[index / WORD].clone(), 1 << (index % WORD));
        let waker = Arc::new(ChannelWaker { word, bit, connection: self.connection.clone() });
        let channel = Channel::new(number, client.open_numbered_channel(number, waker.into())?);
        self.slots[index].slot = Slot::Open(Box::new(channel));
        Ok(())
    }

    /// Wakes the connection, and no channel in particular.
    pub fn waker(&self) -> &Waker {
        &self.connection
    }

    /// Returns what was there.
    pub fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        self.slots.get_mut(usize::from(number)).map_or(Slot::Free, |entry| std::mem::replace(&mut entry.slot, slot))
    }

    #[inline]
    pub fn get(&mut self, number: u16) -> Option<&mut Channel> {
        self.slots.get_mut(usize::from(number))?.channel()
    }

    /// Like `get`, and has the channel flushed and then polled.
    #[inline]
    pub fn get_for_use(&mut self, number: u16) -> Option<&mut Channel> {
        let entry = self.slots.get_mut(usize::from(number))?;
        if !entry.is_used {
            entry.is_used = true;
            self.used.push(number);
        }
        entry.channel()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.slots.iter_mut().filter_map(Entry::channel)
    }

    /// Whether the read should end here, if this channel was the last to be used.
    #[inline]
    pub fn has_staged_enough(&mut self, number: u16) -> bool {
        let used = self.used.len();
        self.get(number).is_some_and(|channel| channel.has_staged_its_share(used))
    }

    pub fn flush(&mut self) {
        let _wholly = self.flush_each(|channel| {
            channel.flush();
            Flushed::Wholly
        });
    }

    pub fn flush_until(&mut self, until: Instant) -> Flushed {
        self.flush_each(|channel| channel.flush_until(until))
    }

    fn flush_each(&mut self, flush: impl Fn(&mut Channel) -> Flushed) -> Flushed {
        let mut flushed = 0;
        for index in self.used.iter().copied().map(usize::from) {
            let entry = &mut self.slots[index];
            if let Some(channel) = entry.channel() {
                if flush(channel) == Flushed::Partly {
                    break;
                }
                self.woken[index / WORD].fetch_or(1 << (index % WORD), Ordering::Relaxed);
            }
            entry.is_used = false;
            flushed += 1;
        }
        self.used.drain(..flushed);
        if self.used.is_empty() { Flushed::Wholly } else { Flushed::Partly }
    }

    /// Shows `visit` each channel that was woken or used since the last call, and gives it a turn.
    pub fn for_each_woken(&mut self, mut visit: impl FnMut(&mut Channel)) {
        for (word, entries) in self.woken.iter().zip(self.slots.chunks_mut(WORD)) {
            let mut bits = word.swap(0, Ordering::AcqRel);
            while bits != 0 {
                let entry = &mut entries[bits.trailing_zeros() as usize];
                bits &= bits - 1;
                if let Slot::Open(channel) = &mut entry.slot {
                    visit(channel);
                    if !std::mem::replace(&mut entry.has_turn, true) {
                        self.turns.push_back(channel.number());
                    }
                }
            }
        }
    }

    /// The channel whose turn it is to deliver.
    pub fn next_turn(&self) -> Option<u16> {
        self.turns.front().copied()
    }

    pub fn end_turn(&mut self, wants_another: bool) {
        if wants_another {
            self.turns.rotate_left(1);
        } else if let Some(number) = self.turns.pop_front() {
            self.slots[usize::from(number)].has_turn = false;
        }
    }
}

impl Entry {
    #[inline]
    fn channel(&mut self) -> Option<&mut Channel> {
        if let Slot::Open(channel) = &mut self.slot { Some(channel) } else { None }
    }
}
