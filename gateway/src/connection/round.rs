//! How the connections of a thread share it. Each takes one turn in a round, but with equal turns no subscriber could
//! keep up with many publishers. So while any is behind, publishers share a fixed time in each round, and those
//! subscribers share a multiple of what the publishers took.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one connection may spend on a read, since the others wait, and what all may spend in a round.
pub const SLICE: Duration = Duration::from_micros(400);
const READING: Duration = Duration::from_millis(4);
/// Sharing makes no read smaller, since the system call would be most of it.
const LEAST_SHARE: usize = 8 * 1024;
/// Even with nobody behind, what all read in a round should still be in the processor's cache when it is delivered.
const CACHED_READING: Duration = Duration::from_millis(1);
const LEAST_CACHED_SHARE: usize = 32 * 1024;
/// A message can cost more to deliver than to take in, and can have several subscribers.
const WRITING_PER_READING: u32 = 4;

/// A turn that moves less is a quiet client's.
const BUSY_BYTES: usize = 1024;
const FEW_TURNS: u16 = 6;

/// How long a laggard counts for, at most.
const MEMORY_SECONDS: u64 = 2;

/// The second of the uptime until which publishers share. A subscriber's publishers may be on any thread.
static SHARED_UNTIL: AtomicU64 = AtomicU64::new(0);
static THREADS: AtomicU16 = AtomicU16::new(0);
thread_local!(static NOW: Cell<Mark> = Cell::new(Mark { thread: THREADS.fetch_add(1, Relaxed), ..Mark::default() }));

/// A thread's running totals, which wrap around.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    thread: u16,
    totals: Round,
}

/// What a thread has done between two turns of one connection.
#[derive(Clone, Copy, Default)]
pub struct Round {
    /// The turns of subscribers that had more than one write to make.
    laggards: u16,
    turns: u16,
    micros_reading: u32,
}

impl Mark {
    pub fn now() -> Mark {
        NOW.get()
    }

    /// Moves it to the present. A connection that has moved to another thread knows nothing of the round there.
    pub fn advance(&mut self) -> Round {
        let before = std::mem::replace(self, NOW.get());
        if self.thread == before.thread { self.totals.since(before.totals) } else { Round::default() }
    }
}

pub fn note_turn() {
    count(|totals| totals.turns = totals.turns.wrapping_add(1));
}

fn count(change: impl FnOnce(&mut Round)) {
    let mut now = NOW.get();
    change(&mut now.totals);
    NOW.set(now);
}

impl Round {
    fn since(self, before: Round) -> Round {
        Round {
            laggards: self.laggards.wrapping_sub(before.laggards),
            turns: self.turns.wrapping_sub(before.turns),
            micros_reading: self.micros_reading.wrapping_sub(before.micros_reading),
        }
    }

    fn reading(self) -> Duration {
        Duration::from_micros(self.micros_reading.into())
    }

    /// Whether a client has sent a little, and there is hardly anything else to do. With more threads, a task that
    /// steps back would wake another thread.
    pub fn has_time_to_spare(self, read: usize) -> bool {
        (1..BUSY_BYTES).contains(&read) && self.turns < FEW_TURNS && THREADS.load(Relaxed) == 1
    }

    /// Counts a read, and returns how many bytes the next one should take.
    pub fn note_read(self, bytes: usize, took: Duration) -> usize {
        count(|totals| totals.micros_reading = totals.micros_reading.wrapping_add(took.as_micros() as u32));
        let scaled = |allowed: Duration, spent| (bytes as f32 * allowed.div_duration_f32(spent)) as usize;
        let share = |all: Duration, least| {
            if self.reading() > all / 2 { scaled(all, self.reading()).max(least) } else { usize::MAX }
        };
        let most = scaled(SLICE, took).min(share(CACHED_READING, LEAST_CACHED_SHARE));
        let beside_laggards = share(READING, LEAST_SHARE);
        if beside_laggards < most && uptime() < SHARED_UNTIL.load(Relaxed) { beside_laggards } else { most }
    }

    /// Counts a subscriber that is behind, and returns how long it may go on.
    pub fn note_laggard(self) -> Duration {
        SHARED_UNTIL.store(uptime() + MEMORY_SECONDS, Relaxed);
        count(|totals| totals.laggards = totals.laggards.wrapping_add(1));
        self.reading().min(READING) * WRITING_PER_READING / u32::from(self.laggards.max(1))
    }

    /// How many of all crowds may take a turn in the next round, if this one took so long: as many as fit in a slice, and
    /// at least a third of all, so that busy neighbours don't starve them.
    pub fn turns_for_crowds(self, took: Duration) -> usize {
        let writing = took.saturating_sub(self.reading()).max(SLICE / 2);
        let fitting = f32::from(self.turns) * SLICE.div_duration_f32(writing);
        (fitting as usize).max(usize::from(self.turns / 3))
    }
}

fn uptime() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn publishers_share_a_round_and_subscribers_share_the_time_to_catch_up() {
        let time_for = |bytes| Duration::from_nanos(2 * bytes as u64);
        let (mut publishers, mut subscribers) = ([(Mark::now(), 200_000); 100], [Mark::now(); 8]);
        let mut allowances = [Duration::ZERO; 8];
        for _ in 0..10 {
            for (mark, bytes) in &mut publishers {
                *bytes = (*bytes + mark.advance().note_read(*bytes, time_for(*bytes))) / 2;
            }
            allowances = subscribers.each_mut().map(|mark| mark.advance().note_laggard());
        }
        let reading = time_for(publishers.iter().map(|(_, bytes)| *bytes).sum());
        assert!((READING / 2..READING * 2).contains(&reading), "{reading:?}");
        assert_eq!(allowances, [allowances[0]; 8]);
        assert!((READING / 4..=READING / 2).contains(&allowances[0]), "{allowances:?}");

        // With nothing coming in, those that drain a backlog keep nobody waiting.
        assert_eq!(subscribers.each_mut().map(|mark| mark.advance().note_laggard()), [Duration::ZERO; 8]);
    }

    #[test]
    fn a_crowd_gets_a_slice_of_each_round_or_a_third_of_its_turns() {
        let settled = |micros_each: u64, neighbours: u16| {
            (0..20).fold(0, |called, _| {
                let round = Round { turns: called as u16 + neighbours, ..Round::default() };
                round.turns_for_crowds(Duration::from_micros(micros_each * u64::from(round.turns)))
            })
        };
        assert!((79..=80).contains(&settled(5, 1)));
        assert!((9..=10).contains(&settled(40, 1)));
        assert!((499..=500).contains(&settled(40, 1000)));
    }
}
