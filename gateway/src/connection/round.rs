//! How long a turn may be, given what its thread has done for the other connections since the last.
//!
//! With equal turns, no subscriber could keep up with many publishers. So while any is behind, publishers share a fixed
//! time in each round, and those subscribers share a multiple of what the publishers took.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one connection may spend on a read, since the others wait, and what all may spend in a round.
const SLICE: Duration = Duration::from_micros(400);
const READING: Duration = Duration::from_millis(4);
/// A message can cost more to deliver than to take in, and can have several subscribers.
const WRITING_PER_READING: u32 = 4;

/// The second of the uptime until which publishers share. A subscriber's publishers may be on any thread.
static SHARED_UNTIL: AtomicU64 = AtomicU64::new(0);
static THREADS: AtomicU16 = AtomicU16::new(0);
thread_local!(static NOW: Cell<Mark> = Cell::new(Mark { thread: THREADS.fetch_add(1, Relaxed), ..Mark::default() }));

/// A thread's running totals, which wrap around.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    thread: u16,
    laggards: u16,
    micros_reading: u32,
}

/// What lies between two marks.
#[derive(Clone, Copy, Default)]
pub struct Round {
    /// The turns of subscribers that had more than one write to make.
    laggards: u16,
    reading: Duration,
}

impl Mark {
    pub fn now() -> Mark {
        NOW.get()
    }

    /// Moves it to the present. A connection that has moved to another thread knows nothing of the round there.
    pub fn advance(&mut self) -> Round {
        let (before, now) = (std::mem::replace(self, NOW.get()), *self);
        let reading = Duration::from_micros(now.micros_reading.wrapping_sub(before.micros_reading).into());
        let round = Round { laggards: now.laggards.wrapping_sub(before.laggards), reading };
        if now.thread == before.thread { round } else { Round::default() }
    }
}

impl Round {
    /// Counts a read, and returns how long the next one should take.
    pub fn note_read(self, took: Duration) -> Duration {
        NOW.set(Mark { micros_reading: NOW.get().micros_reading.wrapping_add(took.as_micros() as u32), ..NOW.get() });
        let share = if self.reading > READING / 2 && uptime() < SHARED_UNTIL.load(Relaxed) {
            took.div_duration_f32(self.reading).min(1.0)
        } else {
            1.0
        };
        SLICE.min(READING.mul_f32(share))
    }

    /// Counts a subscriber that is behind, and returns how long it may go on.
    pub fn note_laggard(self) -> Duration {
        SHARED_UNTIL.store(uptime() + 2, Relaxed);
        NOW.set(Mark { laggards: NOW.get().laggards.wrapping_add(1), ..NOW.get() });
        self.reading.min(READING) * WRITING_PER_READING / u32::from(self.laggards.max(1))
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
        let (mut publishers, mut subscribers) = ([(Mark::now(), SLICE); 100], [Mark::now(); 8]);
        let mut allowances = [Duration::ZERO; 8];
        for _ in 0..10 {
            for (mark, slice) in &mut publishers {
                *slice = (*slice + mark.advance().note_read(*slice)) / 2;
            }
            allowances = subscribers.each_mut().map(|mark| mark.advance().note_laggard());
        }
        let reading: Duration = publishers.iter().map(|(_, slice)| *slice).sum();
        assert!((READING / 2..READING * 2).contains(&reading), "{reading:?}");
        assert_eq!(allowances, [allowances[0]; 8]);
        assert!((READING / 4..=READING / 2).contains(&allowances[0]), "{allowances:?}");

        // With nothing coming in, those that drain a backlog keep nobody waiting.
        assert_eq!(subscribers.each_mut().map(|mark| mark.advance().note_laggard()), [Duration::ZERO; 8]);
    }
}
