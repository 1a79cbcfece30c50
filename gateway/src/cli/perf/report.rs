//! The result of a run.

use super::Perf;
use super::tally::Tally;
use crate::cli::output;
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;
use std::time::Duration;

const PERCENTILES: [(&str, f64); 5] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

#[derive(Serialize)]
pub struct Report {
    from: String,
    to: String,
    size: u64,
    producers: u16,
    consumers: u16,
    window: u16,
    seconds: f64,
    sent: u64,
    received: u64,
    sent_per_second: u64,
    received_per_second: u64,
    /// This and `out_of_order` are unknown for bodies that have no room for a stamp.
    latency_us: Option<serde_json::Map<String, serde_json::Value>>,
    lost: u64,
    duplicated: u64,
    out_of_order: Option<u64>,
    damaged: u64,
    unconfirmed: u64,
}

impl Report {
    pub fn new(options: &Perf, tally: &Tally) -> Report {
        let seconds = Duration::from_nanos(tally.last_received_at.max(tally.last_sent_at)).as_secs_f64();
        let latency = |percentile| tally.latencies.value_at_percentile(percentile) as f64 / 1000.0;
        Report {
            from: options.from.url.scheme.clone(),
            to: options.to.as_ref().unwrap_or(&options.from).url.scheme.clone(),
            size: options.size.0,
            producers: options.producers,
            consumers: options.consumers,
            window: options.window(),
            seconds,
            sent: tally.sent(),
            received: tally.received,
            sent_per_second: (tally.sent() as f64 / seconds) as u64,
            received_per_second: (tally.received as f64 / seconds) as u64,
            latency_us: tally
                .has_stamps()
                .then(|| PERCENTILES.into_iter().map(|(name, at)| (name.into(), latency(at).into())).collect()),
            lost: tally.lost(),
            duplicated: tally.duplicated,
            out_of_order: tally.has_stamps().then_some(tally.out_of_order),
            damaged: tally.damaged,
            unconfirmed: tally.unconfirmed(),
        }
    }

    /// Fails, after printing, if the check did.
    pub fn print(&self, as_json: bool) -> Result<()> {
        let counts = [
            (self.lost, "lost"),
            (self.duplicated, "duplicated"),
            (self.out_of_order.unwrap_or(0), "out of order"),
            (self.damaged, "damaged"),
            (self.unconfirmed, "unconfirmed"),
        ];
        let faults = counts.iter().filter(|(count, _)| *count > 0);
        let faults =
            faults.map(|(count, kind)| format!("{} {kind}", HumanCount(*count))).collect::<Vec<_>>().join(", ");
        if as_json {
            output::print_json(&serde_json::to_value(self)?)?;
        } else {
            self.print_lines(match self.out_of_order {
                _ if !faults.is_empty() => &faults,
                Some(_) => "every message arrived once, and in order",
                None => "as many messages arrived as were sent",
            })?;
        }
        ensure!(faults.is_empty(), "the check failed: {faults}");
        Ok(())
    }

    fn print_lines(&self, verdict: &str) -> Result<()> {
        let Report { from, to, size, producers, consumers, window, seconds, .. } = self;
        let flow =
            |count, rate| format!("{}/s, {}/s, {} in all", HumanCount(rate), ByteSize(rate * size), HumanCount(count));
        let latency = self.latency_us.as_ref().map(|micros| {
            let seconds = |name: &str| micros[name].as_f64().unwrap_or_default() / 1e6;
            PERCENTILES.map(|(name, _)| format!("{name} {:.1?}", Duration::from_secs_f64(seconds(name)))).join(", ")
        });
        let size = ByteSize(*size);
        let lines = [
            ("load", format!("{producers} {from} to {consumers} {to}, {size}, window {window}, {seconds:.1} s")),
            ("sent", flow(self.sent, self.sent_per_second)),
            ("received", flow(self.received, self.received_per_second)),
            ("latency", latency.unwrap_or_else(|| "unknown: the bodies have no room for a time".into())),
            ("check", verdict.into()),
        ];
        output::print_table(lines.map(|(name, text)| vec![name.into(), text]))
    }
}
