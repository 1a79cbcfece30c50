//! What was sent and what arrived: loss, copies, order and latency.

use hdrhistogram::Histogram;
use std::collections::VecDeque;

const PRODUCER_BITS: u32 = 14;
pub const MAX_PRODUCERS: i64 = 1 << PRODUCER_BITS;
const LONGEST_LATENCY: u64 = 3_600_000_000_000;

/// The start of every body that has room for it. It uses seven bits of each byte, since RabbitMQ sends any body as WebSocket text.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub producer: usize,
    pub sequence: u64,
    /// Nanoseconds into the run.
    pub sent_at: u64,
}

impl Stamp {
    pub const SIZE: usize = 16;

    #[inline]
    pub fn write(self, body: &mut [u8]) {
        let spread = |number: u64| (0..8).fold(0, |word, byte| word | (number >> (7 * byte) & 0x7F) << (8 * byte));
        if let [name, time, ..] = body.as_chunks_mut().0 {
            *name = u64::to_le_bytes(spread(self.sequence << PRODUCER_BITS | self.producer as u64));
            *time = u64::to_le_bytes(spread(self.sent_at));
        }
    }

    #[inline]
    fn read(body: &[u8]) -> Option<Stamp> {
        let gather = |word: u64| (0..8).fold(0, |number, byte| number | (word >> (8 * byte) & 0x7F) << (7 * byte));
        let [name, time, ..] = body.as_chunks().0 else { return None };
        let (name, sent_at): (u64, _) = (gather(u64::from_le_bytes(*name)), gather(u64::from_le_bytes(*time)));
        Some(Stamp { producer: (name % MAX_PRODUCERS as u64) as usize, sequence: name >> PRODUCER_BITS, sent_at })
    }
}

/// The numbers that have arrived. It holds a bit for each one since the oldest that has not.
#[derive(Clone, Default)]
struct Arrivals {
    complete_words: u64,
    words: VecDeque<u64>,
    /// One more than the highest.
    front: u64,
}

impl Arrivals {
    /// Returns whether the number is new.
    #[inline]
    fn insert(&mut self, number: u64) -> bool {
        let Some(index) = (number / 64).checked_sub(self.complete_words).map(|index| index as usize) else {
            return false;
        };
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        let (word, bit) = (&mut self.words[index], 1 << (number % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        while self.words.pop_front_if(|word| *word == u64::MAX).is_some() {
            self.complete_words += 1;
        }
        self.front = self.front.max(number + 1);
        is_new
    }
}

#[derive(Clone, Copy, Default)]
pub struct Producer {
    pub sent: u64,
    pub unconfirmed: u64,
    /// The sum of the audiences' fronts. Unlike a count, that does not hold a lost message against the window.
    reached: u64,
}

pub struct Tally {
    pub producers: Vec<Producer>,
    /// How many times each message should arrive: once for each consumer, or once if they share.
    audiences: u64,
    body_size: usize,
    /// By audience, then producer.
    arrivals: Vec<Arrivals>,
    /// The last number seen, by consumer, then producer.
    latest: Vec<u64>,
    /// The producer to be credited with a message that has no stamp.
    credited: usize,
    pub received: u64,
    pub duplicated: u64,
    pub out_of_order: u64,
    pub damaged: u64,
    /// In nanoseconds, as are the times below.
    pub latencies: Histogram<u64>,
    pub last_sent_at: u64,
    pub last_received_at: u64,
}

impl Tally {
    pub fn new(producers: usize, consumers: usize, is_shared: bool, body_size: usize) -> Tally {
        let audiences = if is_shared { 1 } else { consumers };
        Tally {
            producers: vec![Producer::default(); producers],
            audiences: audiences as u64,
            body_size,
            arrivals: vec![Arrivals::default(); audiences * producers],
            latest: vec![0; consumers * producers],
            credited: 0,
            received: 0,
            duplicated: 0,
            out_of_order: 0,
            damaged: 0,
            latencies: Histogram::new_with_max(LONGEST_LATENCY, 3).expect("the bounds are valid"),
            last_sent_at: 0,
            last_received_at: 0,
        }
    }

    /// Returns the producer whose window this message frees.
    #[inline]
    pub fn record(&mut self, consumer: usize, body: &[u8], now: u64) -> Option<usize> {
        if !self.has_stamps() && body.len() == self.body_size {
            return self.record_unstamped(now);
        }
        let was_sent = |stamp: &Stamp| self.producers.get(stamp.producer).is_some_and(|it| stamp.sequence < it.sent);
        let Some(stamp) = Stamp::read(body).filter(|stamp| body.len() == self.body_size && was_sent(stamp)) else {
            self.damaged += 1;
            return None;
        };
        let pair = consumer * self.producers.len() + stamp.producer;
        let arrivals = &mut self.arrivals[if self.audiences == 1 { stamp.producer } else { pair }];
        let front = arrivals.front;
        if !arrivals.insert(stamp.sequence) {
            self.duplicated += 1;
            return None;
        }
        self.producers[stamp.producer].reached += arrivals.front - front;
        self.out_of_order += u64::from(stamp.sequence < self.latest[pair]);
        self.latest[pair] = stamp.sequence;
        self.received += 1;
        self.last_received_at = now;
        self.latencies.saturating_record(now.saturating_sub(stamp.sent_at));
        Some(stamp.producer)
    }

    /// Whether the order and the latency are known.
    pub fn has_stamps(&self) -> bool {
        self.body_size >= Stamp::SIZE
    }

    /// Nothing tells whose message it is, so the producers are credited in turn.
    fn record_unstamped(&mut self, now: u64) -> Option<usize> {
        let is_owed = |index: &usize| self.producers[*index].reached < self.producers[*index].sent * self.audiences;
        let Some(producer) = (self.credited..self.producers.len()).chain(0..self.credited).find(is_owed) else {
            self.duplicated += 1;
            return None;
        };
        self.producers[producer].reached += 1;
        self.credited = producer + 1;
        self.received += 1;
        self.last_received_at = now;
        Some(producer)
    }

    pub fn in_flight(&self, producer: usize) -> u64 {
        let Producer { sent, reached, .. } = self.producers[producer];
        sent - reached / self.audiences
    }

    pub fn sent(&self) -> u64 {
        self.producers.iter().map(|producer| producer.sent).sum()
    }

    pub fn unconfirmed(&self) -> u64 {
        self.producers.iter().map(|producer| producer.unconfirmed).sum()
    }

    /// What the broker never confirmed, it never promised.
    pub fn lost(&self) -> u64 {
        self.missing().saturating_sub(self.unconfirmed() * self.audiences)
    }

    pub fn missing(&self) -> u64 {
        self.sent() * self.audiences - self.received
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives what is missing, duplicated, out of order and damaged, once two consumers have had these of 200 messages.
    fn judge(is_shared: bool, arrivals: [Vec<u64>; 2]) -> [u64; 4] {
        let mut tally = Tally::new(2, 2, is_shared, Stamp::SIZE);
        tally.producers[1].sent = 200;
        for (consumer, sequences) in arrivals.into_iter().enumerate() {
            for sequence in sequences {
                let mut body = [0; Stamp::SIZE];
                Stamp { producer: 1, sequence, sent_at: (1 << 50) - 1 }.write(&mut body);
                assert!(body.is_ascii());
                tally.record(consumer, &body, (1 << 50) + 999);
            }
        }
        assert_eq!((tally.latencies.min(), tally.latencies.max()), (1000, 1000));
        [tally.missing(), tally.duplicated, tally.out_of_order, tally.damaged]
    }

    #[test]
    fn each_kind_of_fault_is_told_apart() {
        let all_but = |left_out: u64, then: &[u64]| (0..200).filter(|n| *n != left_out).chain(then.to_vec()).collect();
        let whole = || (0..200).collect::<Vec<_>>();
        assert_eq!(judge(false, [whole(), whole()]), [0, 0, 0, 0]);
        assert_eq!(judge(false, [whole(), all_but(70, &[])]), [1, 0, 0, 0]);
        assert_eq!(judge(false, [whole(), all_but(70, &[3, 199])]), [1, 2, 0, 0]);
        assert_eq!(judge(false, [whole(), all_but(70, &[70])]), [0, 0, 1, 0]);
        assert_eq!(judge(false, [whole(), all_but(199, &[200])]), [1, 0, 0, 1]);
    }

    #[test]
    fn what_was_never_confirmed_is_not_lost() {
        let mut tally = Tally::new(1, 3, false, Stamp::SIZE);
        (tally.producers[0].sent, tally.producers[0].unconfirmed) = (10, 4);
        assert_eq!((tally.missing(), tally.lost()), (30, 18));
    }

    #[test]
    fn consumers_that_share_need_each_message_once_between_them() {
        let every_other = |first| (first..200).step_by(2).collect();
        assert_eq!(judge(true, [every_other(1), every_other(0)]), [0, 0, 0, 0]);
        assert_eq!(judge(true, [every_other(0), every_other(0)]), [100, 100, 0, 0]);
    }
}
