//! The size of the process past which clients may add nothing to it.
//!
//! Holding publishers back stops only messages. Whatever else a client can pile up asks here first. The ceiling lies
//! well above the memory limit, so that consumers can still come and drain a broker that is merely short.

use crate::node::Node;
use crate::{Broker, Error, Result, Settings};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const LEAST_MARGIN: u64 = 64 << 20;
/// Measuring takes a few system calls, so one measurement serves this many requests.
const REQUESTS_PER_MEASUREMENT: u32 = 32;
/// An unfinished frame that is shorter than this costs no more than the connection's socket.
const SHORT_FRAME: usize = 8 * 1024;

#[derive(Default)]
pub(crate) struct Gauge {
    requests: AtomicU32,
    resident: AtomicU64,
}

pub(crate) fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

fn ceiling(Settings { memory_limit, max_message_size, .. }: &Settings) -> u64 {
    memory_limit.saturating_add((memory_limit / 4).max(LEAST_MARGIN).max(2 * *max_message_size as u64))
}

impl Node {
    /// Call before adding anything that stays in memory for as long as a client likes.
    pub fn admit_growth(&self) -> Result<()> {
        self.admit_below(ceiling(&self.settings))
    }

    fn admit_below(&self, most: u64) -> Result<()> {
        let Gauge { requests, resident } = &self.gauge;
        if requests.fetch_add(1, Relaxed).is_multiple_of(REQUESTS_PER_MEASUREMENT) || resident.load(Relaxed) > most {
            resident.store(resident_bytes(), Relaxed);
            self.agenda.note_traffic();
        }
        if resident.load(Relaxed) > most { Err(Error::OutOfMemory) } else { Ok(()) }
    }
}

impl Broker {
    /// Call when a read leaves this many bytes of an unfinished frame or message to be kept.
    #[inline]
    pub fn admit_unfinished(&self, bytes: usize) -> Result<()> {
        if bytes < SHORT_FRAME { Ok(()) } else { self.shared().node.admit_growth() }
    }

    /// The same before a login. Strangers are stopped short of the limit, or they could hold publishers back.
    pub fn admit_unfinished_login(&self, bytes: usize) -> Result<()> {
        if bytes < SHORT_FRAME { Ok(()) } else { self.shared().node.admit_below(self.settings().memory_limit / 4 * 3) }
    }
}
