//! Keeps clients from flooding the log.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use tracing::callsite::Identifier;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

/// The bytes that one kind of line may take in a period: about two hundred lines.
const RATION: usize = 32 * 1024;
const PERIOD: Duration = Duration::from_secs(10);

/// Standard error, with a ration for each kind of warning and notice, so that a flood of one hides no other.
#[derive(Default)]
pub struct Rationed(Mutex<HashMap<Identifier, Spent>>);

struct Spent {
    since: Instant,
    bytes: usize,
}

pub struct Line<'a> {
    log: &'a Rationed,
    /// `None` for one that is not rationed.
    kind: Option<Identifier>,
}

impl Rationed {
    /// Returns what had been spent before.
    fn spend(&self, kind: Identifier, bytes: usize) -> usize {
        let fresh = || Spent { since: Instant::now(), bytes: 0 };
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let spent = all.entry(kind).or_insert_with(fresh);
        if spent.since.elapsed() > PERIOD {
            *spent = fresh();
        }
        spent.bytes += bytes;
        spent.bytes - bytes
    }
}

impl<'a> MakeWriter<'a> for Rationed {
    type Writer = Line<'a>;

    fn make_writer(&'a self) -> Line<'a> {
        Line { log: self, kind: None }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Line<'a> {
        let is_rationed = matches!(*event.level(), Level::WARN | Level::INFO) && event.target() != module_path!();
        Line { log: self, kind: is_rationed.then(|| event.callsite()) }
    }
}

impl Write for Line<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let spent = self.kind.take().map(|kind| self.log.spend(kind, line.len()));
        if spent.is_none_or(|spent| spent < RATION) {
            io::stderr().write_all(line)?;
            if spent.is_some_and(|spent| spent + line.len() >= RATION) {
                tracing::warn!("more lines like the last are left out, for up to {PERIOD:?}");
            }
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
