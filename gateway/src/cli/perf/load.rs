//! The producers and the consumers at work. They take turns on one thread, and so share the tally without locks.

use super::Perf;
use super::tally::{Stamp, Tally};
use crate::cli::messaging::Client;
use crate::cli::output;
use crate::server::stop_signal;
use anyhow::{Context, Result};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use indicatif::HumanCount;
use std::cell::{Cell, RefCell};
use std::convert::Infallible;

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, interval, sleep_until};

const TICK: Duration = Duration::from_millis(20);
const SHOW_EVERY: Duration = Duration::from_millis(500);
/// Publishing ends once nothing has gone or come for this long. After that, what is missing counts as lost once nothing
/// has come for as long again, or at the latest.
const SILENCE: Duration = Duration::from_secs(5);
const LONGEST_DRAIN: Duration = Duration::from_secs(60);
const NANOS: u128 = 1_000_000_000;

pub struct Load<'a> {
    options: &'a Perf,
    keys: Vec<Vec<u8>>,
    start: Instant,
    /// The most messages from each producer.
    quota: Cell<u64>,
    tally: RefCell<Tally>,
    /// Each tells a producer that its window has room.
    arrivals: Vec<Notify>,
}

impl<'a> Load<'a> {
    pub fn new(options: &'a Perf, keys: Vec<Vec<u8>>, tally: Tally) -> Load<'a> {
        let quota = options.count.map_or(u64::MAX, NonZeroU64::get).into();
        let arrivals = tally.producers.iter().map(|_| Notify::new()).collect();
        Load { options, keys, start: Instant::now(), quota, tally: tally.into(), arrivals }
    }

    pub async fn run(self, producers: &mut [Client], consumers: &mut [Client]) -> Result<Tally> {
        let producing = producers.iter_mut().enumerate().map(|(index, client)| self.produce(index, client));
        let consuming = consumers.iter_mut().enumerate().map(|(index, client)| self.consume(index, client));
        let producing = producing.map(|work| work.map(|failure| failure.context("a producer failed")).left_future());
        let consuming = consuming.map(|work| work.map(|failure| failure.context("a consumer failed")).right_future());
        let mut working: FuturesUnordered<_> = producing.chain(consuming).collect();
        tokio::select! {
            // They are all one task, whose budget would otherwise run out before each has had its turn.
            Some(Err(failure)) = tokio::task::coop::unconstrained(working.next()) => return Err(failure),
            () = self.supervise(stop_signal()?) => drop(working),
        }
        Ok(self.tally.into_inner())
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    async fn produce(&self, index: usize, client: &mut Client) -> Result<Infallible> {
        let (mut body, window) = (vec![b'.'; self.options.size.0 as usize], u64::from(self.options.window()));
        let mut keys = self.keys.iter().cycle().skip(index);
        let rate = self.options.rate.map(|rate| u128::from(rate.get()));
        // Paced producers are spread over their interval, so that they don't all send at once.
        let offset = rate.map_or(0, |rate| NANOS * index as u128 / self.arrivals.len() as u128 / rate);
        let mut sent = 0;
        loop {
            let now = self.now();
            let due = rate.map_or(u64::MAX, |rate| {
                u128::from(now).checked_sub(offset).map_or(0, |elapsed| (elapsed * rate / NANOS + 1) as u64)
            });
            let before = sent;
            let end = self.quota.get().min(due).min(sent + window.saturating_sub(self.tally.borrow().in_flight(index)));
            while sent < end && client.has_room() {
                Stamp { producer: index, sequence: sent, sent_at: now }.write(&mut body);
                client.publish(keys.next().map_or(&[], |key| key), &body)?;
                sent += 1;
            }
            self.note_sent(index, sent, client.unconfirmed, (sent > before).then_some(now));

            let next = rate.filter(|_| sent >= due).map(|rate| offset + (u128::from(sent) * NANOS).div_ceil(rate));
            let next = next.map(|nanos| self.start + Duration::from_nanos(nanos as u64));
            tokio::select! {
                biased;
                exchanged = client.exchange() => exchanged?,
                () = self.arrivals[index].notified() => {}
                () = async { sleep_until(next.unwrap_or(self.start)).await }, if next.is_some() => {}
            }
            client.receive(|_, _| ControlFlow::Continue(()))?;
            if sent > before {
                tokio::task::yield_now().await;
            }
        }
    }

    fn note_sent(&self, index: usize, sent: u64, unconfirmed: u64, at: Option<u64>) {
        let mut tally = self.tally.borrow_mut();
        (tally.producers[index].sent, tally.producers[index].unconfirmed) = (sent, unconfirmed);
        tally.last_sent_at = at.unwrap_or(tally.last_sent_at);
    }

    async fn consume(&self, index: usize, client: &mut Client) -> Result<Infallible> {
        loop {
            client.exchange().await?;
            let (now, mut tally, mut told) = (self.now(), self.tally.borrow_mut(), None);
            client.receive(|_, body| {
                if let Some(producer) = tally.record(index, body, now).filter(|producer| told != Some(*producer)) {
                    self.arrivals[producer].notify_one();
                    told = Some(producer);
                }
                ControlFlow::Continue(())
            })?;
        }
    }

    /// Shows the progress, stops the producers in time, and returns when there is nothing more to wait for.
    async fn supervise(&self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = self.watch_publishing() => {}
            () = stop => {}
        }
        self.quota.set(0);
        let _progress = output::progress(None, "waiting for the last messages");
        tokio::select! {
            _ = tokio::time::timeout(LONGEST_DRAIN, self.watch_draining()) => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    }

    async fn watch_publishing(&self) {
        let (progress, mut ticks) = (output::progress(Some(1000), "starting"), interval(TICK));
        let (mut shown_at, mut shown) = (self.start, [0; 2]);
        let quota = self.quota.get() as f64 * self.arrivals.len() as f64;
        loop {
            ticks.tick().await;
            let tally = self.tally.borrow();
            let counts = [tally.sent(), tally.received];
            let done = self.start.elapsed().div_duration_f64(*self.options.duration).max(counts[0] as f64 / quota);
            let silence = Duration::from_nanos(self.now() - tally.last_sent_at.max(tally.last_received_at));
            if done >= 1.0 || silence >= SILENCE {
                return;
            }
            progress.set_position((done * 1000.0) as u64);
            if shown_at.elapsed() >= SHOW_EVERY {
                let seconds = shown_at.elapsed().as_secs_f64();
                let [sent, received] = [0, 1].map(|at| HumanCount(((counts[at] - shown[at]) as f64 / seconds) as u64));
                let p99 = Duration::from_nanos(tally.latencies.value_at_quantile(0.99));
                let latency = if tally.has_stamps() { format!(", p99 {p99:.1?}") } else { String::new() };
                progress.set_message(format!("sent {sent}/s, received {received}/s{latency}"));
                (shown_at, shown) = (Instant::now(), counts);
            }
        }
    }

    async fn watch_draining(&self) {
        let (mut ticks, mut changed_at, mut awaited) = (interval(TICK), Instant::now(), u64::MAX);
        while awaited > 0 && changed_at.elapsed() < SILENCE {
            ticks.tick().await;
            let tally = self.tally.borrow();
            let left = tally.missing() + tally.unconfirmed();
            if left < awaited {
                (changed_at, awaited) = (Instant::now(), left);
            }
        }
    }
}
