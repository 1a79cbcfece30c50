//! How the connections of a thread share it. Each takes one turn in a round, and equal turns would fail in two ways.
//!
//! No subscriber could keep up with many publishers. So while any is behind, publishers share a fixed time in each
//! round, and those subscribers share a multiple of what the publishers took.
//!
//! And a quiet client would wait for the whole crowd of subscribers that a flood keeps busy. So those spread over several
//! rounds, by each sitting some out.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one connection may spend on a read, since the others wait, and what all may spend in a round.
const SLICE: Duration = Duration::from_micros(400);
const READING: Duration = Duration::from_millis(4);
/// Sharing makes no read smaller, since the system call would be most of it.
const LEAST_SHARE: usize = 8 * 1024;
/// A message can cost more to deliver than to take in, and can have several subscribers.
const WRITING_PER_READING: u32 = 4;

/// A turn that moves less is a quiet client's.
const BUSY_BYTES: usize = 1024;
const FEW_TURNS: u16 = 4;
const WRITERS_PER_ROUND: u16 = 8;
/// Sitting a round out costs a little too.
const MOST_ROUNDS: u16 = 12;
/// What a crowd's publisher reads while the crowd has one turn, and so about what each of those writes.
const CROWD_BYTES: usize = 32 * 1024;

/// How long a laggard or a flood counts for, at most.
const MEMORY_SECONDS: u64 = 2;

/// The second of the uptime until which publishers share. A subscriber's publishers may be on any thread.
static SHARED_UNTIL: AtomicU64 = AtomicU64::new(0);
thread_local!(static FLOODED_UNTIL: Cell<u64> = const { Cell::new(0) });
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
    /// The turns of busy subscribers, and all the rest.
    writers: u16,
    others: u16,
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

/// Call when a read has left input waiting.
pub fn note_flood() {
    FLOODED_UNTIL.set(uptime() + MEMORY_SECONDS);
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
            writers: self.writers.wrapping_sub(before.writers),
            others: self.others.wrapping_sub(before.others),
            micros_reading: self.micros_reading.wrapping_sub(before.micros_reading),
        }
    }

    fn reading(self) -> Duration {
        Duration::from_micros(self.micros_reading.into())
    }

    /// Whether a client has sent a little, and there is hardly anything else to do. With more threads, a task that
    /// steps back would wake another thread.
    pub fn has_time_to_spare(self, read: usize) -> bool {
        (1..BUSY_BYTES).contains(&read) && self.writers.max(self.others) < FEW_TURNS && THREADS.load(Relaxed) == 1
    }

    /// Counts a read, and returns how many bytes the next one should take.
    pub fn note_read(self, bytes: usize, took: Duration) -> usize {
        count(|totals| totals.micros_reading = totals.micros_reading.wrapping_add(took.as_micros() as u32));
        let scaled = |allowed: Duration, spent| (bytes as f32 * allowed.div_duration_f32(spent)) as usize;
        let is_shared = self.reading() > READING / 2 && uptime() < SHARED_UNTIL.load(Relaxed);
        let share = if is_shared { scaled(READING, self.reading()).max(LEAST_SHARE) } else { usize::MAX };
        scaled(SLICE, took).min(share)
    }

    /// Counts a subscriber that is behind, and returns how long it may go on.
    pub fn note_laggard(self) -> Duration {
        SHARED_UNTIL.store(uptime() + MEMORY_SECONDS, Relaxed);
        count(|totals| totals.laggards = totals.laggards.wrapping_add(1));
        self.reading().min(READING) * WRITING_PER_READING / u32::from(self.laggards.max(1))
    }

    /// Counts a turn by the bytes that it moved, and returns how many rounds to sit out before the next.
    pub fn note_turn(self, read: usize, written: usize) -> u8 {
        let is_writer = written >= BUSY_BYTES.max(read);
        count(|totals| {
            let turns = if is_writer { &mut totals.writers } else { &mut totals.others };
            *turns = turns.wrapping_add(1);
        });
        let rounds = (self.writers / WRITERS_PER_ROUND).min(MOST_ROUNDS);
        // Where the others are the crowd, rounds are long anyway. With no flood, publishers would only wait longer.
        if rounds < 2 || self.others > self.writers || uptime() >= FLOODED_UNTIL.get() {
            0
        } else if is_writer {
            // A small write may be a quiet client's. A crowd's grow as it sits out.
            (usize::from(NOW.get().totals.writers) % usize::from(rounds).min(written / BUSY_BYTES)) as u8
        } else {
            (usize::from(rounds) * read.min(CROWD_BYTES) / CROWD_BYTES).saturating_sub(1) as u8
        }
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

    /// What each of these turns is told to sit out, once all have had one before.
    fn sat_out(turns: &[(usize, usize)]) -> Vec<u8> {
        let mut marks = vec![Mark::now(); turns.len()];
        let mut round = || {
            marks
                .iter_mut()
                .zip(turns)
                .map(|(mark, &(read, written))| mark.advance().note_turn(read, written))
                .collect()
        };
        let _: Vec<u8> = round();
        round()
    }

    #[test]
    fn a_crowd_of_busy_subscribers_spreads_evenly_and_nobody_else_waits() {
        let (flood, quiet, subscriber) = ((CROWD_BYTES, 0), (30, 30), (0, CROWD_BYTES));
        let crowd = [vec![flood, quiet], vec![subscriber; 240]].concat();
        assert_eq!(sat_out(&crowd), [0; 242]);
        FLOODED_UNTIL.set(u64::MAX);
        let rounds = sat_out(&crowd);
        assert_eq!(rounds[..2], [11, 0]);
        assert!((0..12).all(|round| rounds[2..].iter().filter(|own| **own == round).count() == 20), "{rounds:?}");

        let among_quiet = [vec![flood], vec![quiet; 300], vec![subscriber; 240]].concat();
        let few = [vec![flood], vec![subscriber; 15]].concat();
        for turns in [few, among_quiet, vec![flood; 240]] {
            assert_eq!(sat_out(&turns), vec![0; turns.len()]);
        }
    }
}
