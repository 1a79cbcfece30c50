use crate::bench::{Bench, draft, queue};
use divan::Bencher;
use trivium_core::{AckMode, QueueSpec};

/// Each batch waits for its sync.
#[divan::bench(args = [16, 1024, 16_384])]
fn persistent(bencher: Bencher<'_, '_>, size: usize) {
    let (mut bench, body) = (Bench::new(), vec![0; size]);
    bench.consume(QueueSpec { durable: true, ..queue("q") }, AckMode::Manual);
    let mut persistent = draft("", "q", &body);
    persistent.label.persistent = true;
    bench.time(bencher, 1, |_| persistent);
}
