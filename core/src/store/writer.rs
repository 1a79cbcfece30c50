//! Group commit: takes all that was appended since the last sync, writes it, and syncs once.

use super::disk::File;
use super::log::Urgency;
use super::segments::Segment;
use super::{Log, Position, Segments, header, record};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long records that nobody waits for, such as consumers' acks, may stay in memory.
const LINGER: Duration = Duration::from_millis(25);
/// After this long without records the writer vouches for the last batch and lets its buffers go.
const QUIET: Duration = Duration::from_millis(100);

pub(crate) struct Writer {
    log: Arc<Log>,
    segments: Arc<Segments>,
    segment_size: u64,
    /// `None` after a failure: the kernel may have dropped pages and forgotten it, so that file is not used again.
    active: Option<(Segment, Box<dyn File>)>,
    /// Kept until it is synced, to be written again after a failure.
    batch: Vec<u8>,
    batch_start: Position,
    /// Recovery tells damage from a torn write only in a batch that has another after it.
    needs_witness: bool,
    since: Instant,
}

impl Writer {
    /// Starts a new segment, which also tells the next recovery that the broker has run.
    pub fn start(log: Arc<Log>, segments: Arc<Segments>, segment_size: u64) -> io::Result<Writer> {
        let batch_start = log.synced();
        let active = Some(segments.begin(batch_start)?);
        let since = Instant::now();
        Ok(Writer { log, segments, segment_size, active, batch: Vec::new(), batch_start, needs_witness: false, since })
    }

    /// How long to sleep before [`Writer::commit`] is due; `None` for until the log's bell.
    pub fn patience(&mut self) -> Option<Duration> {
        let limit = match self.log.urgency() {
            _ if !self.batch.is_empty() => Duration::ZERO,
            Urgency::Now => Duration::ZERO,
            Urgency::Soon => LINGER,
            Urgency::Nothing if self.needs_witness => QUIET,
            Urgency::Nothing => {
                self.batch = Vec::new();
                self.log.release_buffer();
                return None;
            }
        };
        Some(limit.saturating_sub(self.since.elapsed()))
    }

    /// Takes the next batch out of the log, which then has room again, unless one is still unwritten.
    pub fn take_batch(&mut self) {
        if self.batch.is_empty() {
            self.batch_start = self.log.cut(&mut self.batch);
            self.needs_witness = self.batch.len() > record::COMMIT_SIZE;
        }
    }

    /// Makes one batch safe and wakes those who wait for it. After an error the next call tries the same batch.
    pub fn commit(&mut self) -> io::Result<()> {
        self.take_batch();
        let is_open = |(segment, _): &(Segment, _)| self.batch_start - segment.start < self.segment_size;
        let (segment, file) = match self.active.take().filter(is_open).filter(|_| !self.segments.wants_roll()) {
            Some(active) => active,
            None => self.segments.begin(self.batch_start)?,
        };
        let offset = header::SIZE as u64 + self.batch_start - segment.start;
        record::sign(&mut self.batch, segment.salt, self.batch_start);
        file.write_at(&self.batch, offset)?;
        file.sync()?;
        self.segments.grew(segment.start, offset + self.batch.len() as u64);
        self.log.mark_synced(self.batch_start + self.batch.len() as u64);
        self.batch.clear();
        self.active = Some((segment, file));
        self.since = Instant::now();
        Ok(())
    }
}
